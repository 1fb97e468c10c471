// Gemma 3's text models: Gemma 2 with a QK norm in place of the caps. Five layers in six have the
// window, and rotary positions of their own.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_gemma3_rotary(const HfObject& config, ModelConfig& model) {
  const HfObject by_type = config.object("rope_parameters");
  for (const auto& [key, value] : by_type.json().items()) {
    if (key != "full_attention" && key != "sliding_attention")
      by_type.refuse(key, "is not a type of layer");
  }
  const HfObject full = by_type.object("full_attention");
  if (full.has("rope_theta")) config.allow("rope_scaling", {nullptr});
  read_rotary(config, config.has("rope_scaling") ? config.object("rope_scaling") : full, {}, model);

  ModelConfig windowed = model;
  windowed.block.attention.rotary = RotaryConfig();
  read_rotary(config, by_type.object("sliding_attention"),
              {.theta = "rope_local_base_freq", .types = {}}, windowed);
  model.block.attention.rotary->window_theta = windowed.block.attention.rotary->theta;
}

void read_gemma3_config(const HfObject& config, ModelConfig& model) {
  read_gemma_keys(config, model);
  config.allow("attn_logit_softcapping", {nullptr});  // transformers ignores it
  read_gemma3_rotary(config, model);
  const int64_t period = config.size("sliding_window_pattern", 6, most_layers);
  read_windows(config, std::string(period - 1, 'S') + 'L', true, model);
}

nlohmann::json write_gemma3_config(const ModelConfig& model) {
  nlohmann::json config = write_gemma_keys(model);
  const RotaryConfig rotary = model.block.attention.rotary.value_or(RotaryConfig());
  config["rope_local_base_freq"] = rotary.window_theta.value_or(rotary.theta);
  return config;
}

}  // namespace

Family gemma3_family() {
  Family family = gemma2_family();
  family.name = "gemma3_text";
  family.architecture = "Gemma3ForCausalLM";
  AttentionConfig& attention = family.block.attention;
  attention.qk_norm = true;
  attention.cap = family.ends.logit_cap = 0;
  attention.window_pattern = "SSSSSL";
  attention.rotary = {.theta = 1e6, .window_theta = 1e4};
  family.config_defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 131072, "sliding_window": 4096})";
  family.read_config = read_gemma3_config;
  family.write_config = write_gemma3_config;
  return family;
}

}  // namespace triax::model
