// Gemma 2: norms before and after each sublayer, a GELU gate, a scaled embedding, soft caps, and a
// window in every other layer.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_gemma2_config(const HfObject& config, ModelConfig& model) {
  read_gemma_keys(config, model);
  model.block.attention.cap = config.number("attn_logit_softcapping", 0);
  read_rotary(config, {}, model);
  read_windows(config, "SL", true, model);
}

}  // namespace

void read_gemma_keys(const HfObject& config, ModelConfig& model) {
  read_sizes(config, model);
  require_whole_heads(config, "num_attention_heads", model);
  config.allow("use_bidirectional_attention", {false});
  model.block.norm.epsilon = config.number("rms_norm_eps", 1e-6);
  model.block.attention.scalar = config.size("query_pre_attn_scalar", 256);
  model.ends.logit_cap = config.number("final_logit_softcapping", 0);
  read_activation(config, "hidden_activation", model);
  read_attention_bias(config, model);
}

nlohmann::json write_gemma_keys(const ModelConfig& model) {
  const AttentionConfig& attention = model.block.attention;
  const auto cap = [](double value) {
    return value > 0 ? nlohmann::json(value) : nlohmann::json();
  };
  nlohmann::json config = write_llama_keys(model);
  config["hidden_activation"] = activation_name(model);
  config["query_pre_attn_scalar"] = attention.scalar > 0 ? attention.scalar : model.head_size();
  config["attn_logit_softcapping"] = cap(attention.cap);
  config["final_logit_softcapping"] = cap(model.ends.logit_cap);
  // transformers makes the window's mask even if no layer has one.
  config["sliding_window"] = attention.window > 0 ? attention.window : model.max_positions;
  config["layer_types"] = layer_types_of(model);
  return config;
}

Family gemma2_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.cap = 50;
  block.attention.window = 4096;
  block.attention.window_pattern = "SL";
  block.mlp.activation = runtime::Nonlinearity::gelu_tanh;
  block.norm.after = true;
  return {
      .name = "gemma2",
      .architecture = "Gemma2ForCausalLM",
      .block = block,
      .ends = {.scales_embedding = true, .logit_cap = 30},
      .ties_by_default = true,
      .config_defaults = R"({"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216,
              "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
              "head_dim": 256, "max_position_embeddings": 8192, "sliding_window": 4096,
              "final_logit_softcapping": 30, "attn_logit_softcapping": 50})",
      .read_config = read_gemma2_config,
      .write_config = write_gemma_keys,
      .tensors = {.mlp_norm = "pre_feedforward_layernorm", .gain_offset = 1}};
}

}  // namespace triax::model
