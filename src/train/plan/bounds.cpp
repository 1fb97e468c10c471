#include "train/plan/bounds.h"

#include <algorithm>

#include "train/loop/worker.h"

namespace triax::train {
namespace {

double state_bytes_per_parameter(const RunConfig& config, int replicas) {
  const double weight = static_cast<double>(size_of(config.dtype()));
  const double moments = config.optimizer.kind == OptimizerConfig::Kind::muon ? 4 : 8;
  const double all = (config.dtype() == DType::bf16 ? 10 : 8) + moments;
  const double unsharded[] = {all, weight + 4, weight, 0};  // by ZeRO stage
  const double own = unsharded[config.zero_stage()];
  return own + (all - own) / replicas;
}

// Whether some layers have experts and others none. The bounds then count no MLP at all.
bool has_mixed_layers(const model::ModelConfig& model) {
  return model.block.mlp.experts.count > 0 && model.expert_layers() < model.layers;
}

// For a block and a token. Keys, values and an MLP's gate are left out.
double least_stored_values(const RunConfig& config) {
  const ParallelConfig& parallel = config.parallel;
  const double tensor = parallel.layout.tensor;
  const double input = config.model.hidden / (parallel.sequence_parallel ? tensor : 1);
  if (parallel.recompute == model::Recompute::full) return input;
  const double heads = config.model.query_width() / tensor;
  const double mlp = has_mixed_layers(config.model) ? 0 : config.model.block.mlp.width / tensor;
  return 2 * heads + (parallel.recompute == model::Recompute::none ? 2 : 1) * (2 * input + mlp);
}

int64_t micro_batches_of(const RunConfig& config) {
  return ceil_div(config.train.global_batch,
                  config.train.micro_batch * config.parallel.layout.data);
}

}  // namespace

double least_bytes(const RunConfig& config) {
  const runtime::Layout& layout = config.parallel.layout;
  const model::ModelConfig& model = config.model;
  const model::MlpConfig& mlp = model.block.mlp;
  const int replicas = layout.data * layout.context;
  const double attention = 2.0 * model.hidden * (model.query_width() + model.kv_width());
  const double mlps = has_mixed_layers(model)
                          ? 0
                          : (mlp.gated ? 3.0 : 2.0) * model.hidden * mlp.width *
                                std::max<int64_t>(1, mlp.experts.count / layout.expert);
  const double state = (attention * state_bytes_per_parameter(config, replicas) +
                        mlps * state_bytes_per_parameter(config, replicas / layout.expert)) /
                       layout.tensor;
  const int64_t tokens_in_flight = std::min<int64_t>(micro_batches_of(config), layout.pipeline) *
                                   config.train.micro_batch * config.train.sequence_length /
                                   layout.context;
  const double stored = least_stored_values(config) * tokens_in_flight * size_of(config.dtype());
  return layers_by_rank(config)[0] * (state + stored);
}

// The difference between two shallow models without a pipeline, and with hardly any vocabulary.
// Their blocks are of the cheapest kind, and they have AdamW, whose cost is the same for each.
BlockCosts trace_block(RunConfig config, const Cluster& cluster, const runtime::DryRun& dry_run) {
  config.parallel.layout.pipeline = 1;
  config.parallel.schedule = model::ScheduleKind::one_f_one_b;
  config.parallel.chunks = 1;
  config.model.vocab = config.parallel.layout.tensor;
  config.optimizer.kind = OptimizerConfig::Kind::adamw;
  model::AttentionConfig& attention = config.model.block.attention;
  attention.window_pattern = "S";
  if (attention.rotary && attention.rotary->pattern != "R") attention.rotary->pattern = "N";
  if (has_mixed_layers(config.model)) {
    config.model.block.mlp.experts = {};
    config.model.block.mlp.width = config.parallel.layout.tensor;
  }
  config.model.block.mlp.experts.pattern = "E";
  BlockCosts block;
  for (const auto& [layers, sign] : {std::pair(4, 1), {3, -1}}) {
    config.model.layers = layers;
    const RankTrace trace = trace_rank(config, 0, cluster, dry_run);
    const double weight = sign * cluster.slowdown;
    const double forward = trace.computing.chunks[0].forward;
    block.forward += weight * forward;
    block.backward += weight * (trace.computing.micro_batch() - forward);
    block.waiting += weight * (trace.elapsed.micro_batch() - trace.computing.micro_batch());
    block.once += weight * trace.elapsed.once;
  }
  return block;
}

double least_step_seconds(const RunConfig& config, const BlockCosts& block) {
  constexpr double margin = 0.995;
  constexpr int64_t hidden_blocks = 2;  // whose communication may be under way after a pass
  const int64_t count = micro_batches_of(config);
  const bool delays = config.parallel.schedule == model::ScheduleKind::zero_bubble;
  const std::vector<Range> stages = stage_blocks(config);
  const double computing = count * (block.forward + block.backward);
  const double rest = count * block.waiting + block.once;
  double least = 0;
  double idle = 0;
  for (size_t rank = 0; const int64_t layers : layers_by_rank(config)) {
    const int64_t exposed = std::max<int64_t>(0, layers - hidden_blocks * config.parallel.chunks);
    least = std::max(least, idle + layers * computing + std::min(exposed * rest, layers * rest));
    idle += stages[rank++].size() * (block.forward + (delays ? 0 : block.backward));
  }
  return margin * least;
}

}  // namespace triax::train
