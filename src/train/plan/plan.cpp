#include "train/plan/plan.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <numeric>
#include <set>

#include "base/machine.h"
#include "train/config/step_flops.h"
#include "train/loop/validation.h"

namespace triax::train {
namespace {

// Without the data, each set is taken to have as many samples as are asked of it.
int64_t assumed_validation_sequences(const RunConfig& config) {
  const corpus::DataSpec& data = config.data;
  if (data.validation_sources.empty() && data.split.fraction == 0) return 0;
  const auto sets = std::max<int64_t>(
      1, std::ssize(data.validation_sources.empty() ? data.sources : data.validation_sources));
  return sets * ceil_div(config.validation.tokens, sets * config.train.sequence_length);
}

// Without GPUs, the ranks of a node share its memory.
bool fits_in_memory(const std::vector<MemoryNeed>& memory, const runtime::Layout& layout,
                    const Cluster& cluster) {
  const int sharing = cluster.has_gpus ? 1 : cluster.per_node;
  const int per_stage = layout.ranks() / layout.pipeline;
  for (int first = 0; first < layout.ranks(); first += sharing) {
    double need = 0;
    for (int rank = first; rank < std::min(first + sharing, layout.ranks()); ++rank) {
      const MemoryNeed& own = memory[rank / per_stage];
      need += static_cast<double>(own.reserved + own.scratch);
    }
    if (need > static_cast<double>(cluster.memory) * sharing) return false;
  }
  return true;
}

void choose_micro_batch(const PlanSetup& setup, Plan& plan) {
  RunConfig& config = plan.config;
  const auto fits = [&](const Workload& workload) {
    plan.memory.resize(config.parallel.layout.pipeline);
    run_in_parallel(plan.memory.size(), [&](size_t rank) {
      plan.memory[rank] = measure_stage(config, static_cast<int>(rank), workload, setup.dry_run);
    });
    return fits_in_memory(plan.memory, config.parallel.layout, setup.cluster);
  };
  const std::vector<int64_t> sizes =
      micro_batch_choices(config, setup.workload, setup.cluster.tuning());
  for (const int64_t size : sizes) {
    config.train.micro_batch = size;
    plan.fits = (size == sizes.back() || fits({.batch_sizes = {1}})) && fits(setup.workload);
    if (plan.fits) return;
  }
}

double run_seconds(const RunConfig& config, const StepModel& model,
                   const TrainingSchedule& schedule) {
  const int64_t round = config.train.micro_batch * config.parallel.layout.data;
  std::map<int64_t, int64_t> steps;  // by padded size
  for (const auto& [size, count] : schedule.steps_by_batch_size({})) {
    steps[round_up(size, round)] += count;
  }
  const std::vector<std::pair<int64_t, int64_t>> sizes(steps.begin(), steps.end());
  std::vector<double> seconds(sizes.size());
  run_in_parallel(sizes.size(), [&](size_t index) {
    const auto [size, count] = sizes[index];
    seconds[index] = static_cast<double>(count) * model.predict(size).total();
  });
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

}  // namespace

void run_in_parallel(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> threads(std::min<size_t>(count, usable_cores()));
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < count; index = next++) task(index);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

PlanSetup set_up_plan(const RunConfig& config, const corpus::Dataset* dataset,
                      const EvaluationHook* evaluation, const Cluster& cluster,
                      const runtime::DryRun& dry_run) {
  PlanSetup setup{cluster, dry_run, std::nullopt, {.batch_sizes = {config.train.global_batch}}};
  if (dataset != nullptr || !config.train.epochs) {
    const int64_t epoch =
        dataset != nullptr ? epoch_tokens(*dataset, config.train.sequence_length) : 0;
    setup.schedule.emplace(config.train, config.lr, epoch, Progress());
    setup.workload = workload_of(config, *setup.schedule, {});
  }
  setup.workload.validation_sequences = dataset != nullptr
                                            ? Validation(config, *dataset).sequences()
                                            : assumed_validation_sequences(config);
  setup.workload.evaluation = evaluation;
  return setup;
}

// Where a table does not divide evenly, the first ranks have a row more. But a smaller buffer can
// leave a worse gap, so the last is measured too. Context ranks may differ in their heads.
MemoryNeed measure_stage(const RunConfig& config, int pipeline_rank, const Workload& workload,
                         const runtime::DryRun& dry_run) {
  const runtime::Layout& layout = config.parallel.layout;
  const model::ModelConfig& model = config.model;
  const bool has_tables = pipeline_rank == 0 || pipeline_rank == layout.pipeline - 1;
  const bool is_even = model.vocab % layout.tensor == 0 && model.max_positions % layout.tensor == 0;
  const int64_t key_heads = model.block.attention.kv_heads / layout.tensor;
  const bool has_like_heads = model.block.attention.heads / layout.tensor % layout.context == 0 &&
                              (key_heads % layout.context == 0 || layout.context % key_heads == 0);
  MemoryNeed fullest;
  for (const int tensor : std::set{0, has_tables && !is_even ? layout.tensor - 1 : 0}) {
    for (int context = 0; context < (has_like_heads ? 1 : layout.context); ++context) {
      const MemoryNeed need =
          measure_rank(config, {tensor, pipeline_rank, 0, context}, workload, dry_run);
      if (need.reserved > fullest.reserved) fullest = need;
    }
  }
  return fullest;
}

MemoryNeed Plan::fullest() const { return std::ranges::max(memory, {}, &MemoryNeed::reserved); }

double Plan::tokens_per_second() const {
  return static_cast<double>(config.train.global_batch * config.train.sequence_length) /
         step.total();
}

double Plan::flops_per_device(bool counts_recomputation) const {
  return step_flops(config, counts_recomputation) / step.total() / config.parallel.layout.ranks();
}

Plan make_plan(const RunConfig& config, const PlanSetup& setup) {
  Plan plan{.config = config};
  choose_micro_batch(setup, plan);
  const StepModel model(plan.config, setup.cluster, setup.dry_run);
  model.check(config.train.global_batch);
  plan.step = model.predict(config.train.global_batch);
  plan.has_tiled_attention = model.has_tiled_attention();
  if (setup.schedule) {
    plan.end = setup.schedule->end();
    plan.run_seconds = run_seconds(plan.config, model, *setup.schedule);
  }
  return plan;
}

}  // namespace triax::train
