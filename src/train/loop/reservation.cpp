#include "train/loop/reservation.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "runtime/comm/host.h"
#include "train/loop/worker.h"

namespace triax::train {
namespace {

// In a micro-batch of fewer tokens, products lose speed.
constexpr int64_t least_efficient_tokens = 256;

// From this length on, splitting a sequence is among the remedies for a lack of memory.
constexpr int64_t long_sequence = 8192;

struct MemoryUsage {
  MemoryNeed fullest;  // of any rank
  runtime::MemoryBudget tightest;
};

MemoryUsage gather_usage(const MemoryNeed& own, const runtime::MemoryPool& pool,
                         runtime::Group& world) {
  const std::vector<int64_t> report = {own.reserved,  own.weights, own.gradients,
                                       own.optimizer, own.staging, own.scratch};
  const std::vector<double> reports =
      runtime::concatenate_over(world, {report.begin(), report.end()});
  MemoryUsage usage{.tightest = runtime::tightest_budget(world, pool, own.reserved + own.scratch)};
  for (size_t first = 0; first < reports.size(); first += report.size()) {
    const auto field = [&](size_t i) { return static_cast<int64_t>(reports[first + i]); };
    const MemoryNeed need{field(0), field(1), field(2), field(3), field(4), field(5)};
    if (need.reserved > usage.fullest.reserved) usage.fullest = need;
  }
  return usage;
}

bool staging_fits(const MemoryNeed& own, const runtime::Pools& pools, runtime::Group& world) {
  const int64_t block = pools.device.id == pools.host.id ? own.reserved : 0;
  return runtime::tightest_budget(world, pools.host, block + own.staging).suffices();
}

// None in fp32, which cuDNN does not take.
runtime::AttentionLoad attention_load(const RunConfig& config) {
  if (config.dtype() != DType::bf16) return {};
  const runtime::Layout& layout = config.parallel.layout;
  const int64_t heads =
      ceil_div(config.model.block.attention.heads, layout.tensor * layout.context);
  return {config.train.sequence_length, config.train.micro_batch * heads, config.model.head_size()};
}

[[noreturn]] void refuse_to_start(const RunConfig& config, const MemoryUsage& usage) {
  const MemoryNeed& rank = usage.fullest;
  throw InputError(
      "the run needs at least {} of memory on {}, which has {} free. With micro_batch = {}, the "
      "fullest rank holds {} of weights, {} of gradients, {} of optimizer state and {} of "
      "activations{}. Try {}",
      format_bytes(usage.tightest.need), usage.tightest.name, format_bytes(usage.tightest.free),
      config.train.micro_batch, format_bytes(rank.weights), format_bytes(rank.gradients),
      format_bytes(rank.optimizer), format_bytes(rank.activations() + rank.scratch),
      rank.scratch > 0 ? " and working memory" : "",
      format_list(memory_remedies(config, rank), "or"));
}

}  // namespace

Workload workload_of(const RunConfig& config, const TrainingSchedule& schedule, Progress from) {
  const int64_t end = schedule.end().step;
  const int64_t last_step = std::min(end, config.train.stop_after.value_or(end));
  const int64_t ramp_steps = config.train.batch_ramp ? schedule.ramp_end().step : 0;
  const int64_t sequences = schedule.end().tokens / config.train.sequence_length;
  return {.batch_sizes = schedule.batch_sizes(from),
          .sequences_per_ramp_step = ramp_steps > 0 ? sequences / ramp_steps : 0,
          .saves_midway = round_up(from.step + 1, config.save.every) < last_step};
}

std::vector<int64_t> micro_batch_choices(const RunConfig& config, const Workload& workload,
                                         runtime::DeviceTuning tuning) {
  const TrainConfig& train = config.train;
  if (train.exact) return {1};
  if (train.micro_batch > 0) return {train.micro_batch};
  const runtime::Layout& layout = config.parallel.layout;
  const int64_t local = ceil_div(train.global_batch, layout.data);
  int64_t most = tuning.ample_tokens * layout.context / train.sequence_length;
  if (workload.sequences_per_ramp_step > 0) {
    // A step of the ramp pads about half a round of micro-batches. Keep that to 2% of the run.
    const int64_t affordable = workload.sequences_per_ramp_step / 25;
    most = std::min(most, ceil_div(std::max(train.batch_ramp->start, affordable), layout.data));
  }
  if (layout.pipeline > 1) {  // several micro-batches a stage keep the bubble small
    const int64_t least =
        std::min(least_efficient_tokens / train.sequence_length, local / layout.pipeline);
    most = std::min(most, std::max(local / (4 * layout.pipeline), least));
  }
  std::vector<int64_t> choices;
  for (most = std::max<int64_t>(most, 1); most > 0; most = choices.back() / 2) {
    choices.push_back(ceil_div(local, ceil_div(local, most)));
  }
  return choices;
}

std::vector<std::string> memory_remedies(const RunConfig& config, const MemoryNeed& need) {
  const ParallelConfig& parallel = config.parallel;
  std::vector<std::string> advice;
  if (need.activations() > need.reserved / 10) {
    if (config.train.micro_batch > 1) advice.emplace_back("a smaller train.micro_batch");
    if (parallel.recompute != model::Recompute::full)
      advice.emplace_back(R"(parallel.recompute = "full")");
    if (parallel.schedule != model::ScheduleKind::one_f_one_b) {
      advice.emplace_back(R"(parallel.pipeline_schedule = "1f1b")");
    }
    if (parallel.layout.tensor > 1 && !parallel.sequence_parallel) {
      advice.emplace_back("parallel.sequence_parallel = true");
    }
    if (config.train.sequence_length / parallel.layout.context >= long_sequence)
      advice.emplace_back("a larger parallel.context");
    if (config.evaluation) advice.emplace_back("a smaller max_length in the evaluation's tasks");
    if (config.precision == DType::fp32) advice.emplace_back(R"(precision = "bf16")");
  }
  if (parallel.layout.expert <
          std::gcd(config.model.block.mlp.experts.count, parallel.layout.data) &&
      config.model.block.mlp.experts.count > 0) {
    advice.emplace_back("a larger parallel.expert");
  }
  if (parallel.layout.data * parallel.layout.context > 1 && config.zero_stage() < 3)
    advice.emplace_back("parallel.zero = 3");
  advice.emplace_back("more nodes (with a larger parallel.pipeline, or parallel.zero = 3)");
  advice.emplace_back("a smaller model");
  return advice;
}

MemoryNeed measure_rank(const RunConfig& config, const runtime::MeshCoordinate& coordinate,
                        const Workload& workload, const runtime::DryRun& dry_run) {
  runtime::DryRank rank(dry_run, config.parallel.layout, coordinate);
  Worker worker(config, rank.mesh, dry_run.device, *rank.stream, runtime::Arena::unbounded);

  // Where buffers land depends on the number of micro-batches, so each number is run.
  int64_t last_count = 0;
  for (const int64_t size : workload.batch_sizes) {
    const int64_t count = ceil_div(size, config.train.micro_batch * rank.mesh.layout.data);
    if (std::exchange(last_count, count) != count) worker.compute_gradients(size, 0, nullptr);
  }
  worker.optimizer().update(0, worker.optimizer().gradient_norm(), 1);
  worker.score({workload.validation_sequences}, nullptr);
  if (workload.evaluation != nullptr) {
    worker.with_model([&](const model::ForwardPass& pass) { workload.evaluation->dry_run(pass); });
  }

  MemoryNeed need{.reserved = worker.arena().high_water(),
                  .weights = worker.store().weight_bytes(),
                  .gradients = worker.store().gradient_bytes(),
                  .optimizer = worker.store().master_bytes() + worker.optimizer().moment_bytes()};
  need.scratch = dry_run.device.tuning().scratch_bytes(attention_load(config));
  for (const TensorSlice& slice : worker.optimizer().slices_to_save()) {
    need.staging += slice.values.bytes();
  }
  return need;
}

Reservation plan_memory(const RunConfig& config, const Workload& workload, runtime::Mesh& mesh,
                        const runtime::DryRun& dry_run, const runtime::Pools& pools) {
  runtime::together(mesh.world,
                    [&] { model::check_head_size(config.model, dry_run.device.tuning()); });
  RunConfig trial = config;
  MemoryNeed own;
  MemoryUsage usage;
  const auto fits = [&](const Workload& work) {
    runtime::together(mesh.world,
                      [&] { own = measure_rank(trial, mesh.coordinate, work, dry_run); });
    usage = gather_usage(own, pools.device, mesh.world);
    return usage.tightest.suffices();
  };
  for (const int64_t size : micro_batch_choices(config, workload, dry_run.device.tuning())) {
    trial.train.micro_batch = size;
    // One micro-batch is quick to trace, and already rules out a model that is far too large.
    if (fits({.batch_sizes = {1}}) && fits(workload)) {
      const bool background = config.save.background && workload.saves_midway;
      return {size, background && staging_fits(own, pools, mesh.world), own, usage.fullest};
    }
  }
  refuse_to_start(trial, usage);
}

}  // namespace triax::train
