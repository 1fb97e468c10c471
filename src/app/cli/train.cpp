// triax train: from a run file to checkpoints.
#include "train/loop/train.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/shared_lookup.h"
#include "app/cli/train_hooks.h"
#include "base/error.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

constexpr int status_stopped_early = 75;

struct TrainFlags {
  Path run_file;
  std::vector<std::string> overrides;
  bool allow_changes = false;
  std::optional<Path> resume_from;
  bool profile = false;
};

std::atomic<int> stop_signal = 0;

void catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) {
    if (number == SIGHUP && std::signal(number, SIG_IGN) == SIG_IGN) continue;  // under nohup
    struct sigaction action{};
    action.sa_handler = [](int caught) { stop_signal = caught; };
    // A second Ctrl-C ends the job at once. Launchers may repeat the other signals.
    action.sa_flags = SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0);
    sigaction(number, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);  // a run outlives the reader of its log
}

// The transport needs its timeout before ranks can agree on errors, so any error here is left for
// open_job to find again.
double peek_timeout(const std::optional<Config>& file) {
  try {
    if (file && (*file)["parallel"]["timeout"]) return (*file)["parallel"]["timeout"].seconds();
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return train::ParallelConfig::default_timeout;
}

int run_train(const TrainFlags& flags) {
  const Stopwatch job_clock;
  catch_stop_signals();
  std::optional<Config> file;
  std::exception_ptr unreadable;
  try {
    file = Config::load(flags.run_file, flags.overrides);
  } catch (const InputError&) {
    unreadable = std::current_exception();
  }
  train::TrainOptions options{.allow_changes = flags.allow_changes, .profile = flags.profile};
  if (flags.resume_from) {
    if (flags.resume_from->empty()) throw InputError("--resume-from needs a checkpoint");
    options.resume_from = weakly_canonical(absolute(*flags.resume_from));
  }

  std::optional<train::Job> job;
  const auto prepare = [&](const runtime::Processes& processes) {
    if (unreadable) std::rethrow_exception(unreadable);
    const auto find_model = std::bind_front(find_model_together, processes);
    job = train::open_job(*file, {find_model, processes.count(), options.resume_from});
    add_evaluation((*file)["evaluation"], *job);
    return runtime::ResourceRequest{job->config.parallel.layout.ranks(), job->config.device};
  };
  std::atomic<bool> interrupted = false;
  const auto run_rank = [&](const runtime::RankResources& rank) {
    const int threads = job->config.parallel.threads;
    const train::Runtime runtime{rank.device, rank.dry_run, threads > 0 ? threads : rank.cores,
                                 job_clock, stop_signal};
    const train::TrainOutcome outcome = train::train(*job, options, rank.world, runtime);
    interrupted = outcome.interrupted;
    std::fputs(outcome.summary.c_str(), stdout);
    std::fflush(stdout);
  };
  const int status = runtime::launch_ranks({peek_timeout(file), prepare, run_rank});
  return status == 0 && interrupted ? status_stopped_early : status;
}

}  // namespace

Command train_command() {
  const auto flags = std::make_shared<TrainFlags>();
  return {
      .name = "train",
      .summary = "Train a model, or resume its training",
      .example = "triax train run.toml --set parallel.data=2",
      .arguments = {{"run", &flags->run_file, "The run file, RUN.toml", true},
                    {"--set", &flags->overrides, "KEY=VALUE, in place of the run file's"},
                    {"--allow-changes", &flags->allow_changes,
                     "Resume although settings differ, if the model's shape does not"},
                    {"--resume-from", &flags->resume_from,
                     "Branch this checkpoint, with optimizer and data position, into the output"},
                    {"--profile", &flags->profile,
                     "Print the time of each operation, and write a trace for Perfetto"}},
      .run = [flags] { return run_train(*flags); }};
}

}  // namespace triax::app
