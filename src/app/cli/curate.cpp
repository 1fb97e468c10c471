// triax curate: from a crawl and other sources to a clean corpus.
#include "corpus/curate/curate.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/resource.h>

#include <memory>

#include "app/cli/command.h"
#include "app/report/report.h"
#include "base/error.h"
#include "corpus/curate/stats.h"
#include "corpus/records/input_files.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

constexpr double curate_timeout_seconds = 600;
constexpr int64_t max_curating_threads = 1024;

struct CurateFlags {
  Path recipe;
  std::vector<std::string> overrides;
  std::optional<int64_t> threads;
  bool overwrite = false;
  bool json = false;
};

void tune_process() {
  // glibc would come to keep blocks of up to 32 MiB for each thread, which the limit cannot afford.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  // Each thread has about ten files open.
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

int run_curate(const CurateFlags& flags) {
  tune_process();
  corpus::curate::Recipe recipe;
  const auto prepare = [&](const runtime::Processes& processes) {
    if (flags.threads && (*flags.threads < 1 || *flags.threads > max_curating_threads)) {
      throw InputError("--threads is {}; use 1 to {}", *flags.threads, max_curating_threads);
    }
    recipe = corpus::curate::read_recipe(Config::load(flags.recipe, flags.overrides));
    return runtime::ResourceRequest{processes.count().value_or(1), runtime::DeviceChoice::cpu};
  };
  const auto run_rank = [&](const runtime::RankResources& rank) {
    corpus::curate::curate_corpus(rank.world, recipe,
                                  {.threads = static_cast<int>(flags.threads.value_or(rank.cores)),
                                   .overwrite = flags.overwrite,
                                   .make_report = curation_page});
    if (rank.world.rank() != 0) return;
    const Path stats = recipe.output / corpus::curation_stats;
    fmt::print("{}", flags.json ? read_file(stats) : corpus::curate::describe_stats(stats));
  };
  return runtime::launch_ranks({curate_timeout_seconds, prepare, run_rank});
}

}  // namespace

Command curate_command() {
  const auto flags = std::make_shared<CurateFlags>();
  return {
      .name = "curate",
      .summary = "Extract, filter and de-duplicate a corpus",
      .example = "triax curate recipe.toml --set memory=16GiB",
      .arguments = {{"RECIPE", &flags->recipe, "The recipe, a TOML file", true},
                    {"--set", &flags->overrides, "KEY=VALUE in place of the recipe's"},
                    {"--threads", &flags->threads, "Threads of each process (default: all cores)"},
                    {"--overwrite", &flags->overwrite,
                     "Start again, and replace the curation in the output folder at the end"},
                    {"--json", &flags->json, "Print stats.json instead of the table"}},
      .run = [flags] { return run_curate(*flags); }};
}

}  // namespace triax::app
