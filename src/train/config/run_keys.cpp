#include "train/config/run_keys.h"

namespace triax::train {
namespace {

// Names from Megatron-LM, DeepSpeed, transformers and nanoGPT.
const std::vector<KeyAlias> peer_names = {
    {"num_layers", "model.layers"},
    {"num_hidden_layers", "model.layers"},
    {"n_layer", "model.layers"},
    {"hidden_size", "model.hidden"},
    {"n_embd", "model.hidden"},
    {"d_model", "model.hidden"},
    {"num_attention_heads", "model.heads"},
    {"n_head", "model.heads"},
    {"ffn_hidden_size", "model.mlp_hidden"},
    {"intermediate_size", "model.mlp_hidden"},
    {"max_position_embeddings", "model.max_positions"},
    {"vocab_size", "model.vocab"},
    {"hidden_dropout", "model.dropout"},
    {"init_method_std", "model.init_std"},
    {"tie_word_embeddings", "model.tie_embeddings"},
    {"model_type", "model.family"},
    {"num_key_value_heads", "model.kv_heads"},
    {"num_query_groups", "model.kv_heads"},
    {"n_kv_heads", "model.kv_heads"},
    {"rms_norm_eps", "model.norm_eps"},
    {"layer_norm_epsilon", "model.norm_eps"},
    {"norm_epsilon", "model.norm_eps"},
    {"rotary_base", "model.rope_theta"},
    {"untie_embeddings_and_output_weights", "model.tie_embeddings"},
    {"low_freq_factor", "model.rope_scaling.low_frequency"},
    {"high_freq_factor", "model.rope_scaling.high_frequency"},
    {"original_max_position_embeddings", "model.rope_scaling.original_positions"},
    {"model_name_or_path", "model.from"},
    {"pretrained_checkpoint", "model.from"},
    {"init_from", "model.from"},
    {"data_path", "data.sources"},
    {"reset_attention_mask", "data.document_mask"},
    {"eval_interval", "validation.every"},
    {"seq_length", "train.sequence_length"},
    {"seq_len", "train.sequence_length"},
    {"block_size", "train.sequence_length"},
    {"batch_size", "train.global_batch"},
    {"global_batch_size", "train.global_batch"},
    {"train_batch_size", "train.global_batch"},
    {"micro_batch_size", "train.micro_batch"},
    {"train_micro_batch_size_per_gpu", "train.micro_batch"},
    {"gradient_accumulation_steps", "train.global_batch"},
    {"rampup_batch_size", "train.batch_ramp"},
    {"train_iters", "train.steps"},
    {"max_iters", "train.steps"},
    {"max_steps", "train.steps"},
    {"num_train_epochs", "train.epochs"},
    {"learning_rate", "optimizer.lr"},
    {"clip_grad", "optimizer.clip_norm"},
    {"grad_clip", "optimizer.clip_norm"},
    {"max_grad_norm", "optimizer.clip_norm"},
    {"gradient_clipping", "optimizer.clip_norm"},
    {"adam_beta1", "optimizer.betas"},
    {"adam_beta2", "optimizer.betas"},
    {"lr_decay_style", "lr_schedule.kind"},
    {"lr_warmup_iters", "lr_schedule.warmup_steps"},
    {"tensor_model_parallel_size", "parallel.tensor"},
    {"pipeline_model_parallel_size", "parallel.pipeline"},
    {"zero_optimization", "parallel.zero"},
    {"zero_stage", "parallel.zero"},
    {"recompute_granularity", "parallel.recompute"},
    {"gradient_checkpointing", "parallel.recompute"},
    {"save_interval", "checkpoint.every"},
    {"save_total_limit", "checkpoint.keep"},
    {"output_dir", "output"},
    {"out_dir", "output"},
    {"dtype", "precision"},
    {"bf16", "precision"},
};

}  // namespace

const std::vector<std::string>& run_file_keys() {
  // clang-format off
  static const std::vector<std::string> keys = {
      "output", "seed", "device", "precision",
      "model.family", "model.layers", "model.hidden", "model.heads", "model.mlp_hidden",
      "model.vocab", "model.max_positions", "model.tie_embeddings", "model.norm_eps",
      "model.dropout", "model.init_std", "model.from", "model.kv_heads", "model.rope_theta",
      "model.rope_scaling.factor", "model.rope_scaling.original_positions",
      "model.rope_scaling.low_frequency", "model.rope_scaling.high_frequency",
      "data.tokenizer", "data.sources.name", "data.sources.paths", "data.sources.weight",
      "data.document_mask",
      "validation.fraction", "validation.sources.name", "validation.sources.paths",
      "validation.sources.weight", "validation.every", "validation.tokens",
      "evaluation.every", "evaluation.tasks", "evaluation.suite",
      "train.steps", "train.tokens", "train.epochs", "train.sequence_length", "train.global_batch",
      "train.micro_batch", "train.batch_ramp.start", "train.batch_ramp.step",
      "train.batch_ramp.tokens", "train.stop_after", "train.time_limit", "train.max_skipped_steps",
      "optimizer.lr", "optimizer.betas", "optimizer.eps", "optimizer.weight_decay",
      "optimizer.clip_norm",
      "lr_schedule.kind", "lr_schedule.warmup_steps", "lr_schedule.warmup_tokens",
      "lr_schedule.decay_steps", "lr_schedule.decay_tokens", "lr_schedule.min_lr",
      "lr_schedule.cooldown",
      "parallel.tensor", "parallel.pipeline", "parallel.data", "parallel.pipeline_schedule",
      "parallel.chunks", "parallel.stage_layers", "parallel.sequence_parallel", "parallel.zero",
      "parallel.recompute", "parallel.overlap", "parallel.threads", "parallel.timeout",
      "checkpoint.every", "checkpoint.keep", "checkpoint.keep_every", "checkpoint.background",
      "spike_guard.factor", "spike_guard.window", "spike_guard.skip_steps",
      "spike_guard.max_rollbacks",
      "plan.stack",
  };
  // clang-format on
  return keys;
}

void check_run_file_keys(const Config& file) { file.allow_only(run_file_keys(), peer_names); }

double below_one(const Config& value) {
  const double number = value.number(0);
  if (number >= 1) value.refuse_value("must be below 1");
  return number;
}

double above_zero(const Config& value) {
  const double number = value.number(0);
  if (number == 0) value.refuse_value("must be above 0");
  return number;
}

}  // namespace triax::train
