// Llama: RMS normalisation, rotary positions, SwiGLU and no biases.
#include "model/hf/family.h"
#include "model/hf/hf_object.h"

namespace triax::model {
namespace {

// With a gate, three matrices of this width have about the parameters of GELU's two.
int64_t llama_mlp_width(int64_t hidden) {
  return round_up(8 * hidden / 3, hidden < 1024 ? 32 : 256);
}

// Before version 5, transformers wrote rope_theta and rope_scaling; since then, rope_parameters.
RotaryConfig read_rotary(const HfObject& config, int64_t max_positions) {
  const HfObject rope =
      config.object(config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling");
  const double theta = rope.number("rope_theta", config.number("rope_theta", 10'000));
  config.allow("partial_rotary_factor", {1});
  rope.allow("partial_rotary_factor", {1});
  for (const auto& [key, value] : rope.json().items()) {
    if (value.is_object()) rope.refuse(key, "is not supported; all layers must rotate alike");
  }
  const std::string type = rope.has("rope_type") ? "rope_type" : "type";
  rope.allow(type, {"default", "llama3"});
  if (rope[type] != "llama3") return {.theta = theta};
  const std::string original = "original_max_position_embeddings";
  const RopeScaling scaling{
      .factor = rope.number("factor"),
      .low_frequency = rope.number("low_freq_factor"),
      .high_frequency = rope.number("high_freq_factor"),
      .original_positions = config.size(original, rope.size(original, max_positions))};
  if (scaling.high_frequency <= scaling.low_frequency) {
    rope.refuse("high_freq_factor", "is not above low_freq_factor");
  }
  return {theta, scaling};
}

// Absent keys have the defaults of transformers' LlamaConfig.
void read_llama_config(const HfObject& config, ModelConfig& model) {
  config.allow("hidden_act", {"silu", "swish"});
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    config.allow(key, {false});
  }
  auto& [attention, mlp, norm] = model.block;
  model.layers = config.size("num_hidden_layers", 32, most_layers);
  model.hidden = config.size("hidden_size", 4096);
  attention.heads = config.size("num_attention_heads", 32);
  mlp.width = config.size("intermediate_size", 11'008);
  model.vocab = config.size("vocab_size", 32'000);
  model.max_positions = config.size("max_position_embeddings", 2048);
  model.tie_embeddings = config.boolean("tie_word_embeddings", false);
  norm.epsilon = config.number("rms_norm_eps", 1e-6);
  attention.kv_heads = config.size("num_key_value_heads", attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("does not divide {} heads", attention.heads));
  }
  if (config.has("head_dim") && config["head_dim"] != model.head_size()) {
    config.refuse("head_dim", "is not supported; it must be hidden_size / num_attention_heads");
  }
  attention.rotary = read_rotary(config, model.max_positions);
  if (model.hidden % (2 * attention.heads) != 0) {
    config.refuse(
        "num_attention_heads",
        fmt::format("does not divide the width {} into heads of an even size", model.hidden));
  }
}

// Rotary positions have the older form, which every version of transformers reads.
nlohmann::json write_llama_config(const ModelConfig& model) {
  const auto& [attention, mlp, norm] = model.block;
  const RotaryConfig& rotary = attention.rotary.value();
  nlohmann::json config = {{"hidden_act", "silu"},
                           {"num_hidden_layers", model.layers},
                           {"hidden_size", model.hidden},
                           {"num_attention_heads", attention.heads},
                           {"num_key_value_heads", attention.kv_heads},
                           {"intermediate_size", mlp.width},
                           {"max_position_embeddings", model.max_positions},
                           {"rms_norm_eps", norm.epsilon},
                           {"rope_theta", rotary.theta}};
  if (const auto& scaling = rotary.scaling) {
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", scaling->factor},
                              {"low_freq_factor", scaling->low_frequency},
                              {"high_freq_factor", scaling->high_frequency},
                              {"original_max_position_embeddings", scaling->original_positions}};
  }
  return config;
}

}  // namespace

Family llama_family() {
  return {.name = "llama",
          .architecture = "LlamaForCausalLM",
          .block = {.attention = {.rotary = RotaryConfig()},
                    .mlp = {.activation = MlpConfig::Activation::swiglu},
                    .norm = {.kind = NormConfig::Kind::rms}},
          .default_mlp_width = llama_mlp_width,
          .read_config = read_llama_config,
          .write_config = write_llama_config,
          .tensors = {.prefix = "model.",
                      .tokens = "embed_tokens",
                      .blocks = "layers",
                      .output_norm = "norm",
                      .attention_norm = "input_layernorm",
                      .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                      .out = "self_attn.o_proj",
                      .mlp_norm = "post_attention_layernorm",
                      .up = {"mlp.gate_proj", "mlp.up_proj"},
                      .down = "mlp.down_proj"}};
}

}  // namespace triax::model
