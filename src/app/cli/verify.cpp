// triax verify: whether a run file's layout computes what one rank does.
#include "train/loop/verify.h"

#include <atomic>
#include <cstdio>
#include <functional>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/shared_lookup.h"
#include "base/error.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

// The other ranks wait while the first does the work of all.
constexpr double verify_timeout = 24 * 3600;

struct VerifyFlags {
  Path run_file;
  std::vector<std::string> overrides;
  int64_t steps = 3;
};

int run_verify(const VerifyFlags& flags) {
  std::optional<train::Job> job;
  const auto prepare = [&](const runtime::Processes& processes) {
    if (flags.steps < 1) throw InputError("--steps is {}; use 1 or more", flags.steps);
    const Config file = Config::load(flags.run_file, flags.overrides);
    job =
        train::open_job(file, {std::bind_front(find_model_together, processes), processes.count()});
    return runtime::ResourceRequest{job->config.parallel.layout.ranks(), job->config.device};
  };
  std::atomic<bool> agrees = true;
  const auto run_rank = [&](const runtime::RankResources& rank) {
    const train::Verdict verdict = train::verify(*job, flags.steps, rank);
    agrees = verdict.agrees;
    std::fputs(verdict.summary.c_str(), stdout);
    std::fflush(stdout);
  };
  const int status = runtime::launch_ranks({verify_timeout, prepare, run_rank});
  return status == 0 && !agrees ? 1 : status;
}

}  // namespace

Command verify_command() {
  const auto flags = std::make_shared<VerifyFlags>();
  return {.name = "verify",
          .summary = "Check that a run's layout gives the gradients of one rank",
          .example = "triax verify run.toml --set parallel.tensor=2",
          .arguments = {{"run", &flags->run_file, "The run file, RUN.toml", true},
                        {"--set", &flags->overrides, "KEY=VALUE, in place of the run file's"},
                        {"--steps", &flags->steps, "How many steps to compare"}},
          .run = [flags] { return run_verify(*flags); }};
}

}  // namespace triax::app
