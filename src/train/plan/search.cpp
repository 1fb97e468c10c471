// For each tensor × pipeline × data split, every way to run it gets a quick lower bound of its
// time. They are then examined in that order, until no bound is below the best time found.
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "train/plan/plan.h"

namespace triax::train {
namespace {

constexpr size_t most_layouts = 10;
constexpr int most_chunks = 4;

std::vector<runtime::Layout> splits_of(const RunConfig& config, int devices,
                                       const Cluster& cluster) {
  std::vector<runtime::Layout> splits;
  for (int tensor = 1; tensor <= std::min(devices, cluster.per_node); ++tensor) {
    const bool stays_in_node = devices <= cluster.per_node || cluster.per_node % tensor == 0;
    if (!stays_in_node || model::tensor_split_fault(config.model, tensor)) continue;
    for (int pipeline = 1; pipeline <= config.model.layers; ++pipeline) {
      const int data = devices / (tensor * pipeline);
      if (tensor * pipeline * data != devices || data > config.train.global_batch) continue;
      splits.push_back({tensor, pipeline, data});
    }
  }
  return splits;
}

// Sizes that roughly double, each chosen so that the batch needs little padding.
std::vector<int64_t> micro_batch_sizes(const RunConfig& config, runtime::DeviceTuning tuning) {
  const int64_t share = ceil_div(config.train.global_batch, config.parallel.layout.data);
  const int64_t most = std::max<int64_t>(1, tuning.ample_tokens / config.train.sequence_length);
  std::vector<int64_t> sizes;
  for (int64_t limit = 1; limit <= most; limit *= 2) {
    const int64_t size = ceil_div(share, ceil_div(share, limit));
    if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
  }
  return sizes;
}

// The plainest first. GPipe and ZeRO 0 are left out: they take more memory and save no time.
std::vector<ParallelConfig> options_of(const RunConfig& config) {
  std::vector<ParallelConfig> all = {config.parallel};
  const auto vary = [&](const auto& change) {
    for (size_t i = 0, count = all.size(); i < count; ++i) {
      ParallelConfig other = all[i];
      if (change(other)) all.push_back(other);
    }
  };
  const auto [tensor, pipeline, data] = config.parallel.layout;
  if (pipeline > 1) {
    all.emplace_back(all[0]).schedule = model::ScheduleKind::zero_bubble;
    for (int chunks = 2; chunks <= std::min<int64_t>(most_chunks, config.model.layers / pipeline);
         ++chunks) {
      all.emplace_back(all[0]).schedule = model::ScheduleKind::interleaved;
      all.back().chunks = chunks;
    }
  }
  if (tensor > 1 &&
      !model::tensor_split_fault(config.model, tensor, config.train.sequence_length)) {
    vary([](ParallelConfig& other) { return other.sequence_parallel = true; });
  }
  for (const model::Recompute recompute : {model::Recompute::selective, model::Recompute::full}) {
    vary([&](ParallelConfig& other) {
      return std::exchange(other.recompute, recompute) == model::Recompute::none;
    });
  }
  for (int zero = 2; zero <= 3 && data > 1; ++zero) {
    vary([&](ParallelConfig& other) { return std::exchange(other.zero, zero) == 1; });
  }
  return all;
}

class SplitSearch {
 public:
  SplitSearch(RunConfig config, const runtime::Layout& layout, const PlanSetup& setup)
      : config_(std::move(config)), setup_(setup), batch_(config_.train.global_batch) {
    config_.parallel = {.layout = layout, .overlap = config_.parallel.overlap};
  }

  std::optional<RankedLayout> find_best() const {
    std::vector<Candidate> candidates = list_candidates();
    std::ranges::stable_sort(candidates, {}, &Candidate::least_seconds);
    std::optional<RankedLayout> best;
    for (const Candidate& candidate : candidates) {
      if (best && candidate.least_seconds >= best->step_seconds) break;
      const RunConfig config = with(candidate.parallel, candidate.micro_batch);
      const double seconds = candidate.model.predict(batch_).total();
      if (best && seconds >= best->step_seconds) continue;
      if (const auto bytes = peak_bytes(config)) best = {config, seconds, *bytes};
    }
    return best;
  }

 private:
  struct Candidate {
    ParallelConfig parallel;
    int64_t micro_batch;
    StepModel model;
    double least_seconds;
  };

  RunConfig with(const ParallelConfig& parallel, int64_t micro_batch) const {
    RunConfig config = config_;
    config.parallel = parallel;
    config.train.micro_batch = micro_batch;
    return config;
  }

  std::vector<Candidate> list_candidates() const {
    std::vector<Candidate> candidates;
    const std::vector<int64_t> sizes = micro_batch_sizes(config_, setup_.cluster.tuning());
    for (const ParallelConfig& parallel : options_of(config_)) {
      for (const int64_t size : sizes) {
        const RunConfig config = with(parallel, size);
        if (!may_fit(config)) break;
        const StepModel model(config, setup_.cluster, setup_.dry_run);
        candidates.push_back({parallel, size, model, model.least_seconds(batch_)});
      }
    }
    return candidates;
  }

  // The first stage, with just enough micro-batches to fill the pipeline.
  bool may_fit(const RunConfig& config) const {
    const runtime::Layout& layout = config.parallel.layout;
    const int64_t filling =
        std::min(batch_, config.train.micro_batch * layout.data * layout.pipeline);
    return measure_rank(config, {}, {{filling}}, setup_.dry_run).reserved <= setup_.cluster.memory;
  }

  // Nothing if a rank does not fit.
  std::optional<int64_t> peak_bytes(const RunConfig& config) const {
    int64_t peak = 0;
    for (int rank = 0; rank < config.parallel.layout.pipeline; ++rank) {
      peak = std::max(peak, measure_stage(config, rank, {{batch_}}, setup_.dry_run).reserved);
      if (peak > setup_.cluster.memory) return std::nullopt;
    }
    return peak;
  }

  RunConfig config_;
  const PlanSetup& setup_;
  int64_t batch_;
};

}  // namespace

SearchResult search_layouts(const RunConfig& config, int devices, const PlanSetup& setup) {
  const std::vector<runtime::Layout> splits = splits_of(config, devices, setup.cluster);
  if (splits.empty()) {
    throw InputError(
        "no layout uses exactly {} devices: tensor must divide the heads and stay within a node, "
        "pipeline is at most the {} layers, and data at most the batch of {}; change --devices",
        devices, config.model.layers, config.train.global_batch);
  }
  std::vector<std::optional<RankedLayout>> found(splits.size());
  run_in_parallel(splits.size(), [&](size_t index) {
    found[index] = SplitSearch(config, splits[index], setup).find_best();
  });
  std::vector<RankedLayout> layouts;
  for (const std::optional<RankedLayout>& layout : found) {
    if (layout) layouts.push_back(*layout);
  }
  std::ranges::stable_sort(layouts, {}, &RankedLayout::step_seconds);

  // The ramp, validation and evaluation may need a little more than the full batch.
  for (; !layouts.empty(); layouts.erase(layouts.begin())) {
    Plan best = make_plan(layouts.front().config, setup);
    if (!best.fits) continue;
    layouts.resize(std::min(layouts.size(), most_layouts));
    return {layouts, std::move(best)};
  }
  throw InputError("no layout fits in {} devices of {} each; raise --devices", devices,
                   format_bytes(setup.cluster.memory));
}

}  // namespace triax::train
