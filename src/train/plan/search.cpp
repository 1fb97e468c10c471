// For each split of the devices among the axes, every way to run it gets a quick lower bound of its
// time. The lowest bound is then made tighter, at a rising cost, until it is the predicted time of
// a layout that fits, or is too high for the ranking.
#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "train/plan/bounds.h"
#include "train/plan/plan.h"

namespace triax::train {
namespace {

constexpr size_t most_layouts = 10;
constexpr int most_chunks = 4;
// Passes of one micro-batch through one block, which take a few seconds to trace.
constexpr int64_t most_ramp_passes = 100'000;

// Context ranks only add traffic, unless sequences are long or fewer than the replicas.
bool suits_context(const RunConfig& config, const runtime::Layout& layout, const Cluster& cluster) {
  const int64_t length = config.train.sequence_length;
  const bool is_needed = length / layout.context >= cluster.tuning().logit_rows / 2 ||
                         int64_t{layout.data} * layout.context > config.train.global_batch;
  return layout.context == 1 ||
         (is_needed && length % layout.context == 0 &&
          config.model.block.attention.heads / layout.tensor % layout.context == 0);
}

// Adds each way to share a stage's `replicas` among context, data and expert ranks.
void add_replica_splits(const RunConfig& config, runtime::Layout layout, int replicas,
                        const Cluster& cluster, std::vector<runtime::Layout>& splits) {
  const int64_t experts =
      config.train.exact ? 1 : std::max<int64_t>(1, config.model.block.mlp.experts.count);
  for (layout.context = 1; layout.context <= replicas; ++layout.context) {
    layout.data = replicas / layout.context;
    if (config.train.exact && layout.context > 1) break;
    if (replicas % layout.context != 0 || layout.data > config.train.global_batch ||
        !suits_context(config, layout, cluster)) {
      continue;
    }
    for (layout.expert = 1; layout.expert <= experts; ++layout.expert) {
      if (experts % layout.expert == 0 && layout.data % layout.expert == 0)
        splits.push_back(layout);
    }
  }
}

std::vector<runtime::Layout> splits_of(const RunConfig& config, int devices,
                                       const Cluster& cluster) {
  std::vector<runtime::Layout> splits;
  for (int tensor = 1; tensor <= std::min(devices, cluster.per_node); ++tensor) {
    const bool stays_in_node = devices <= cluster.per_node || cluster.per_node % tensor == 0;
    if (!stays_in_node || model::tensor_split_fault(config.model, tensor)) continue;
    for (int pipeline = 1; pipeline <= config.model.layers; ++pipeline) {
      if (devices % (tensor * pipeline) != 0) continue;
      add_replica_splits(config, {tensor, pipeline}, devices / (tensor * pipeline), cluster,
                         splits);
    }
  }
  return splits;
}

// Sizes that roughly double, each chosen so that the batch needs little padding.
std::vector<int64_t> micro_batch_sizes(const RunConfig& config, runtime::DeviceTuning tuning) {
  if (config.train.exact) return {1};
  const int64_t share = ceil_div(config.train.global_batch, config.parallel.layout.data);
  const int64_t most = std::max<int64_t>(
      1, tuning.ample_tokens * config.parallel.layout.context / config.train.sequence_length);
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
  const auto [tensor, pipeline, data, context, expert] = config.parallel.layout;
  if (pipeline > 1) {
    all.emplace_back(all[0]).schedule = model::ScheduleKind::zero_bubble;
    for (int chunks = 2; chunks <= std::min<int64_t>(most_chunks, config.model.layers / pipeline);
         ++chunks) {
      all.emplace_back(all[0]).schedule = model::ScheduleKind::interleaved;
      all.back().chunks = chunks;
    }
  }
  if (tensor > 1 &&
      !model::tensor_split_fault(config.model, tensor, config.train.sequence_length / context)) {
    vary([](ParallelConfig& other) { return other.sequence_parallel = true; });
  }
  for (const model::Recompute recompute : {model::Recompute::selective, model::Recompute::full}) {
    vary([&](ParallelConfig& other) {
      return std::exchange(other.recompute, recompute) == model::Recompute::none;
    });
  }
  for (int zero = 2; zero <= 3 && data * context > 1; ++zero) {
    vary([&](ParallelConfig& other) { return std::exchange(other.zero, zero) == 1; });
  }
  return all;
}

// Among ranks with as many layers, memory rises or falls along the pipeline. So the fullest is at
// an end of such a stretch, or at an end of the pipeline. Where only some layers have experts, it
// may be any.
std::vector<int> ranks_that_may_be_fullest(const RunConfig& config) {
  const std::vector<int64_t> layers = layers_by_rank(config);
  std::vector<int> ranks;
  for (int rank = 0, count = config.parallel.layout.pipeline; rank < count; ++rank) {
    if (rank < 2 || rank >= count - 2 || layers[rank] != layers[rank - 1] ||
        layers[rank] != layers[rank + 1] || config.model.block.mlp.experts.pattern != "E") {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

// Two rounds of micro-batches, each as long as the full batch's, reach the schedule's steady state.
int64_t steady_batch(const RunConfig& config) {
  const runtime::Layout& layout = config.parallel.layout;
  const int64_t each = config.train.micro_batch * layout.data;
  const int64_t count = ceil_div(config.train.global_batch, each);
  const int64_t rounds = count / layout.pipeline;
  return rounds < 3 ? config.train.global_batch : 2 * ceil_div(count, rounds) * each;
}

class SplitSearch {
 public:
  SplitSearch(RunConfig config, const runtime::Layout& layout, const PlanSetup& setup)
      : config_(std::move(config)), setup_(setup), batch_(config_.train.global_batch) {
    config_.parallel = {.layout = layout, .overlap = config_.parallel.overlap};
  }

  void list_candidates() {
    const std::vector<int64_t> sizes = micro_batch_sizes(config_, setup_.cluster.tuning());
    std::map<std::tuple<int64_t, bool, model::Recompute, int>, BlockCosts> blocks;
    for (const ParallelConfig& parallel : options_of(config_)) {
      for (const int64_t size : sizes) {
        Candidate candidate{.parallel = parallel, .micro_batch = size};
        const RunConfig config = config_of(candidate);
        if (least_bytes(config) > static_cast<double>(setup_.cluster.memory)) break;
        const auto [block, is_new] = blocks.try_emplace(
            {size, parallel.sequence_parallel, parallel.recompute, parallel.zero});
        if (is_new) block->second = trace_block(config, setup_.cluster, setup_.dry_run);
        candidate.seconds = least_step_seconds(config, block->second);
        candidates_.push_back(std::move(candidate));
      }
    }
    find_next();
  }

  // No layout of this split that fits is faster.
  double least_seconds() const { return candidates_[next_].seconds; }

  const std::optional<RankedLayout>& best() const { return best_; }
  bool is_open() const { return !best_ && !candidates_.empty(); }

  // Of an open split: takes the most promising candidate one stage further.
  void refine() {
    const auto next = candidates_.begin() + next_;
    const RunConfig config = config_of(*next);
    if (next->stage == Stage::listed) {
      next->model.emplace(config, setup_.cluster, setup_.dry_run);
      next->seconds = next->traced_seconds = next->model->least_seconds(batch_);
      next->stage = Stage::traced;
    } else if (next->stage == Stage::traced && may_fit(config)) {
      next->seconds = next->model->predict(batch_).total();
      next->stage = Stage::predicted;
    } else if (const auto bytes =
                   next->stage == Stage::predicted ? peak_bytes(config) : std::nullopt) {
      best_ = {config, next->seconds, *bytes};
    } else {
      candidates_.erase(next);
    }
    find_next();
  }

  void give_up() {
    best_.reset();
    candidates_.clear();
  }

 private:
  enum class Stage { listed, traced, predicted };

  struct Candidate {
    ParallelConfig parallel;
    int64_t micro_batch;
    Stage stage = Stage::listed;
    double seconds = 0;  // a lower bound until it is predicted
    double traced_seconds = 0;
    std::optional<StepModel> model;
  };

  // Of equals, the plainest comes first in the list.
  void find_next() {
    const auto order = [](const Candidate& one) {
      return std::pair(one.seconds, one.traced_seconds);
    };
    next_ = std::ranges::min_element(candidates_, {}, order) - candidates_.begin();
  }

  RunConfig config_of(const Candidate& candidate) const {
    RunConfig config = config_;
    config.parallel = candidate.parallel;
    config.train.micro_batch = candidate.micro_batch;
    return config;
  }

  // The first stage, with just enough micro-batches to fill the pipeline.
  bool may_fit(const RunConfig& config) const {
    const runtime::Layout& layout = config.parallel.layout;
    const int64_t filling =
        std::min(batch_, config.train.micro_batch * layout.data * layout.pipeline);
    return measure_rank(config, {}, {{filling}}, setup_.dry_run).reserved <= setup_.cluster.memory;
  }

  // Nothing if a rank does not fit. Only the fullest rank runs the full batch.
  std::optional<int64_t> peak_bytes(const RunConfig& config) const {
    const auto bytes_of = [&](int rank, int64_t batch) {
      return measure_stage(config, rank, {{batch}}, setup_.dry_run).reserved;
    };
    const int64_t steady = steady_batch(config);
    int64_t peak = 0;
    int fullest = 0;
    for (const int rank : ranks_that_may_be_fullest(config)) {
      const int64_t bytes = bytes_of(rank, steady);
      if (bytes > setup_.cluster.memory) return std::nullopt;
      if (bytes > peak) fullest = rank;
      peak = std::max(peak, bytes);
    }
    if (steady != batch_) peak = bytes_of(fullest, batch_);
    return peak <= setup_.cluster.memory ? std::optional(peak) : std::nullopt;
  }

  RunConfig config_;
  const PlanSetup& setup_;
  int64_t batch_;
  std::vector<Candidate> candidates_;
  int64_t next_ = 0;  // the most promising
  std::optional<RankedLayout> best_;
};

// The splits with the fastest layouts, in order. Each round refines the open splits that could
// still be among them.
std::vector<SplitSearch*> rank_splits(std::vector<SplitSearch>& splits, LiveLine& progress) {
  for (int64_t examined = 0;;) {
    std::vector<SplitSearch*> leaders;
    for (SplitSearch& split : splits) {
      if (split.is_open() || split.best()) leaders.push_back(&split);
    }
    std::ranges::stable_sort(leaders, {}, &SplitSearch::least_seconds);
    leaders.resize(std::min(leaders.size(), most_layouts));
    std::vector<SplitSearch*> open;
    std::ranges::copy_if(leaders, std::back_inserter(open), &SplitSearch::is_open);
    if (open.empty()) return leaders;
    progress.show(fmt::format("searching: {} of the {} best layouts found, after {} dry runs",
                              leaders.size() - open.size(), leaders.size(), examined));
    run_in_parallel(open.size(), [&](size_t index) { open[index]->refine(); });
    examined += std::ssize(open);
  }
}

// The full batch, and as many of a ramp's first batch sizes as are quick to trace.
std::vector<int64_t> affordable_batch_sizes(const RunConfig& config, const Workload& workload) {
  std::vector<int64_t> sizes;
  int64_t passes = 0;
  for (int64_t last_count = 0; const int64_t size : workload.batch_sizes) {
    const int64_t count = ceil_div(size, config.train.micro_batch * config.parallel.layout.data);
    if (std::exchange(last_count, count) != count) passes += count * config.model.layers;
    if (passes <= most_ramp_passes || size == workload.batch_sizes.back()) sizes.push_back(size);
  }
  return sizes;
}

Plan plan_found_layout(const RunConfig& config, const PlanSetup& setup) {
  PlanSetup quick = setup;
  quick.workload.batch_sizes = affordable_batch_sizes(config, setup.workload);
  Plan plan = make_plan(config, quick);
  plan.covers_ramp = quick.workload.batch_sizes == setup.workload.batch_sizes;
  return plan;
}

}  // namespace

SearchResult search_layouts(const RunConfig& config, int devices, const PlanSetup& setup) {
  const std::vector<runtime::Layout> splits = splits_of(config, devices, setup.cluster);
  if (splits.empty()) {
    throw InputError(
        "no layout uses exactly {} devices: tensor must divide the heads and stay within a node, "
        "pipeline is at most the {} layers, and data at most the batch of {}; change --devices",
        devices, config.model.layers, config.train.global_batch);
  }
  std::vector<SplitSearch> searches;
  searches.reserve(splits.size());
  for (const runtime::Layout& split : splits) searches.emplace_back(config, split, setup);
  note(fmt::format("searching {} ways to split {} devices", splits.size(), format_count(devices)));
  run_in_parallel(searches.size(), [&](size_t index) { searches[index].list_candidates(); });

  LiveLine progress;
  for (auto ranked = rank_splits(searches, progress); !ranked.empty();
       ranked = rank_splits(searches, progress)) {
    progress.show("searching: planning the fastest layout");
    SearchResult result{.best = plan_found_layout(ranked[0]->best()->config, setup)};
    for (const SplitSearch* split : ranked) result.layouts.push_back(*split->best());
    if (result.best.fits) return result;
    // The ramp, validation and evaluation may need a little more than the full batch.
    ranked[0]->give_up();
  }
  throw InputError("no layout fits in {} devices of {} each; raise --devices", devices,
                   format_bytes(setup.cluster.memory));
}

}  // namespace triax::train
