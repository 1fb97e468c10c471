// triax plan: a run's memory and time before it is paid for, and the best layouts for it.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/train_hooks.h"
#include "base/error.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/progress.h"
#include "corpus/tokens/token_paths.h"
#include "model/engine/engine.h"
#include "runtime/launch/launch.h"
#include "train/config/layout_file.h"
#include "train/plan/plan.h"

namespace triax::app {
namespace {

constexpr std::string_view cluster_prefix = "cluster.";

struct PlanFlags {
  Path run_file;
  std::vector<std::string> overrides;
  std::optional<std::string> cluster;
  std::optional<int64_t> devices;
  std::optional<Path> output;
  bool search = false;
  bool overwrite = false;
  bool json = false;

  // Those of the cluster file, without their prefix, or those of the run file.
  std::vector<std::string> overrides_of(bool of_cluster) const {
    std::vector<std::string> own;
    for (const std::string& setting : overrides) {
      if (setting.starts_with(cluster_prefix) != of_cluster) continue;
      own.push_back(setting.substr(of_cluster ? cluster_prefix.size() : 0));
    }
    return own;
  }
};

void use_devices(int64_t devices, runtime::Layout& layout) {
  const int replica = layout.ranks() / layout.data;
  if (devices % replica != 0) {
    throw InputError("--devices {} is not a multiple of {}, which {} need; add --search", devices,
                     replica, train::describe_replica(layout));
  }
  layout.data = static_cast<int>(devices / replica);
}

// Also settles the precision.
std::string measure_this_machine(train::RunConfig& config, int ranks) {
  std::string text;
  const train::RunConfig timed = config;
  const auto prepare = [&](const runtime::Processes&) {
    return runtime::ResourceRequest{std::min(ranks, usable_cores()), config.device};
  };
  const auto run_rank = [&](const runtime::RankResources& rank) {
    train::RunConfig own = timed;
    train::check_int8_device(own, rank.device.multiplies_in_int8());
    if (!own.precision) own.precision = model::agree_on_precision(rank.world, rank.device);
    const int threads = own.parallel.threads > 0 ? own.parallel.threads : rank.cores;
    const std::string found =
        train::measure_cluster({own, ranks, rank.world, rank.device, threads});
    if (rank.world.rank() != 0) return;
    text = found;
    config.precision = own.precision;
  };
  runtime::launch_ranks({train::ParallelConfig::default_timeout, prepare, run_rank});
  return text;
}

void reconcile_with_cluster(const Config& file, train::RunConfig& config, train::Cluster& cluster) {
  train::check_exact_device(config, cluster.has_gpus);
  train::check_int8_device(config, !cluster.has_gpus);
  if (!config.precision) {
    config.precision = cluster.bf16_tflops ? DType::bf16 : DType::fp32;
  }
  if (cluster.peak_flops(config.dtype()) == 0) {
    file["precision"].refuse_value(
        fmt::format("needs devices.{}_tflops, which the cluster {} lacks", name_of(config.dtype()),
                    cluster.name));
  }
  if (!file["plan"]["stack"]) return;
  const std::string stack = file["plan"]["stack"].text();
  const auto found = std::ranges::find(cluster.stacks.rbegin(), cluster.stacks.rend(), stack,
                                       &train::Cluster::Stack::name);
  if (found != cluster.stacks.rend()) {
    cluster.slowdown = found->slowdown;
    cluster.fused_accumulation = found->fused_accumulation.value_or(cluster.fused_accumulation);
  } else {
    note(fmt::format("note: {} has no figure for plan.stack = {}, so none is applied", cluster.name,
                     toml_string(stack)));
  }
}

// The data, if it is here, gives an epoch's length, the validation sets and the evaluation's needs.
std::optional<train::Job> open_data_if_present(const Config& file, const train::RunConfig& config) {
  if (config.data.sources.empty() ||
      (!config.evaluation && !config.train.epochs && file["model"]["from"])) {
    return std::nullopt;
  }
  try {
    corpus::find_token_files(config.data.sources[0].paths, "");
  } catch (const InputError&) {
    return std::nullopt;
  }
  try {
    train::Job job = train::open_job(file, {find_model_folder, config.parallel.layout.ranks()});
    add_evaluation(file["evaluation"], job);
    return job;
  } catch (const InputError& error) {
    note(fmt::format("note: planning without the data, since training would stop: {}",
                     error.what()));
    return std::nullopt;
  }
}

int run_plan(const PlanFlags& flags) {
  if (runtime::ranks_are_processes()) {
    throw InputError("triax plan needs one process; run it without mpirun or srun");
  }
  if (flags.devices && (*flags.devices < 1 || *flags.devices > 1 << 20)) {
    throw InputError("--devices is {}; use 1 to {}", *flags.devices, 1 << 20);
  }
  const std::vector<Path> outputs = files_in(flags.output, {"plan.json", "cluster.toml"});
  check_outputs(outputs, flags.overwrite, {flags.run_file});
  const Config file = Config::load(flags.run_file, flags.overrides_of(false));
  train::RunConfig config = train::read_outline(file, find_model_folder);
  const std::optional<train::Job> job = open_data_if_present(file, config);
  if (config.evaluation && !job) {
    note("note: without the data, the evaluation's memory is not counted");
  }
  const auto devices = static_cast<int>(flags.devices.value_or(config.parallel.layout.ranks()));
  if (!flags.search) {
    use_devices(devices, config.parallel.layout);
    train::check_expert_degree(file["parallel"], config);
  }

  const std::string text =
      flags.cluster ? train::cluster_text(*flags.cluster) : measure_this_machine(config, devices);
  train::Cluster cluster = train::read_cluster(
      Config::parse(text, flags.cluster.value_or("this machine"), flags.overrides_of(true)));
  reconcile_with_cluster(file, config, cluster);

  runtime::with_dry_run(cluster.tuning(), [&](const runtime::DryRun& dry_run) {
    const train::PlanSetup setup =
        train::set_up_plan(config, job ? job->dataset.get() : nullptr,
                           job ? job->evaluation.get() : nullptr, cluster, dry_run);
    const train::SearchResult result =
        flags.search ? train::search_layouts(config, devices, setup)
                     : train::SearchResult{.best = train::make_plan(config, setup)};
    const train::PlanReport report{result.best, cluster, result.layouts};
    if (flags.output) {
      write_outputs(*claim_outputs(outputs, flags.overwrite, {flags.run_file}), outputs,
                    {report.json(true), text});
    }
    fmt::print("{}", flags.json ? report.json(false) : report.text());
  });
  return 0;
}

}  // namespace

Command plan_command() {
  const auto flags = std::make_shared<PlanFlags>();
  return {.name = "plan",
          .summary = "Predict a run's memory and time, or search for its best layout",
          .example = "triax plan run.toml --cluster h100 --devices 64 --search",
          .arguments = {{"run", &flags->run_file, "The run file, RUN.toml", true},
                        {"--cluster", &flags->cluster,
                         "A cluster file, " + format_list(train::built_in_clusters(), "or") +
                             " (default: measure this machine)"},
                        {"--devices", &flags->devices,
                         "How many to use (default: the run file's ranks)"},
                        {"--search", &flags->search, "Rank the layouts that fit"},
                        {"--set", &flags->overrides,
                         "KEY=VALUE for the run file, or cluster.KEY=VALUE for the cluster"},
                        {"--output", &flags->output,
                         "A folder for plan.json and cluster.toml, for triax report"},
                        {"--overwrite", &flags->overwrite, "Replace existing output"},
                        {"--json", &flags->json, "Print JSON, not text"}},
          .run = [flags] { return run_plan(*flags); }};
}

}  // namespace triax::app
