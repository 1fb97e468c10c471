#include "train/plan/step_time.h"

#include <algorithm>
#include <map>

#include "model/schedule/schedule.h"
#include "train/loop/worker.h"

namespace triax::train {
namespace {

// Pipeline ranks with the same signature have the same costs, so only one of them is traced.
std::vector<int64_t> rank_signature(const model::ModelConfig& model,
                                    const std::vector<Range>& stages, int rank, int ranks) {
  std::vector<int64_t> signature = {rank == 0, rank == ranks - 1};
  for (size_t stage = rank; stage < stages.size(); stage += ranks) {
    int64_t windows = 0;
    int64_t rotations = 0;
    int64_t experts = 0;
    for (int64_t layer = stages[stage].begin; layer < stages[stage].end; ++layer) {
      windows += model.window_of(layer) > 0 ? 1 : 0;
      rotations += model.rotates_in(layer) ? 1 : 0;
      experts += model.experts_in(layer);
    }
    signature.insert(signature.end(), {stages[stage].size(), windows, rotations, experts});
  }
  return signature;
}

}  // namespace

std::vector<int64_t> layers_by_rank(const RunConfig& config) {
  std::vector<int64_t> layers(config.parallel.layout.pipeline);
  for (size_t stage = 0; const Range blocks : stage_blocks(config)) {
    layers[stage++ % layers.size()] += blocks.size();
  }
  return layers;
}

StepModel::StepModel(const RunConfig& config, const Cluster& cluster,
                     const runtime::DryRun& dry_run)
    : shape_{config.parallel.schedule, config.parallel.layout.pipeline, config.parallel.chunks},
      round_(config.train.micro_batch * config.parallel.layout.data),
      rule_(cluster.has_gpus ? model::GroupRule::in_order : model::GroupRule::concurrent),
      slowdown_(cluster.slowdown),
      computing_{std::vector<model::StageCost>(shape_.stages())},
      elapsed_(computing_) {
  const std::vector<Range> stages = stage_blocks(config);
  const int stride = config.parallel.layout.ranks() / shape_.ranks;
  std::map<std::vector<int64_t>, RankTrace> traces;
  for (int rank = 0; rank < shape_.ranks; ++rank) {
    const auto [entry, is_new] =
        traces.try_emplace(rank_signature(config.model, stages, rank, shape_.ranks));
    if (is_new) entry->second = trace_rank(config, rank, cluster, dry_run);
    const RankTrace& trace = entry->second;
    has_tiled_attention_ |= trace.has_tiled_attention;
    add_rank(rank, trace.computing, computing_);
    add_rank(rank, trace.elapsed, elapsed_);
    const Link link = link_between(cluster, rank * stride, (rank + 1) % shape_.ranks * stride);
    for (int stage = rank; stage < shape_.stages(); stage += shape_.ranks) {
      elapsed_.stages[stage].message = slowdown_ * message_seconds(link, trace.message_bytes);
    }
  }
}

void StepModel::add_rank(int rank, const RankCosts& traced, Costs& costs) const {
  for (int chunk = 0; chunk < shape_.chunks; ++chunk) {
    const model::StageCost& cost = traced.chunks[chunk];
    costs.stages[chunk * shape_.ranks + rank] = {slowdown_ * cost.forward,
                                                 slowdown_ * cost.backward_input,
                                                 slowdown_ * cost.backward_weights};
  }
  costs.of_rank.push_back(slowdown_ * traced.micro_batch());
  costs.once = std::max(costs.once, slowdown_ * traced.once);
}

model::ScheduleShape StepModel::shape_for(int64_t batch) const {
  model::ScheduleShape shape = shape_;
  shape.micro_batches = static_cast<int>(ceil_div(batch, round_));
  return shape;
}

StepTime StepModel::predict(int64_t batch) const {
  const model::ScheduleShape shape = shape_for(batch);
  const model::Schedule schedule = model::make_schedule(shape);
  const double work = shape.micro_batches * std::ranges::max(computing_.of_rank);
  const double if_free = model::simulate(shape, schedule, computing_.stages, rule_).step_time;
  model::Simulation real = model::simulate(shape, schedule, elapsed_.stages, rule_);
  return {
      .compute = work + computing_.once,
      .bubble = std::max(0.0, if_free - work),
      .communication = std::max(0.0, real.step_time + elapsed_.once - if_free - computing_.once),
      .passes = std::move(real.passes)};
}

// A rank cannot start before the first micro-batch has reached it. Unless it has delayed passes to
// end with, its last gradient must then still go back through the ranks before it.
double StepModel::least_seconds(int64_t batch) const {
  const int count = shape_for(batch).micro_batches;
  const bool delays = shape_.kind == model::ScheduleKind::zero_bubble;
  double least = 0;
  double idle = 0;
  for (int rank = 0; rank < shape_.ranks; ++rank) {
    least = std::max(least, idle + count * elapsed_.of_rank[rank]);
    const model::StageCost& cost = elapsed_.stages[rank];
    idle += cost.forward + (delays ? 0 : cost.backward_input);
  }
  return least + elapsed_.once;
}

void StepModel::check(int64_t batch) const {
  model::check_schedule(shape_for(batch), model::make_schedule(shape_for(batch)));
}

}  // namespace triax::train
