// SmolLM3: a Llama in which every fourth layer has no rotary positions.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

// A letter for each layer, as in RotaryConfig::pattern.
std::string rotating_layers(const HfObject& config, int64_t layers) {
  const int64_t interval = config.size("no_rope_layer_interval", 4);
  const nlohmann::json listed = config["no_rope_layers"];
  std::string letters;
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (!listed.is_null() &&
        (!listed.is_array() || layer >= listed.size() || !listed[layer].is_number())) {
      config.refuse("no_rope_layers", fmt::format("is not a list of {} ones and zeros", layers));
    }
    letters += (listed.is_null() ? (layer + 1) % interval != 0 : listed[layer] != 0) ? 'R' : 'N';
  }
  return letters;
}

void read_smollm3_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_attention_bias(config, model);
  model.block.mlp.bias = config.boolean("mlp_bias", false);
  std::string letters = rotating_layers(config, model.layers);
  model.block.attention.rotary->pattern = shortest_pattern(letters);
  for (char& letter : letters) letter = letter == 'N' ? 'S' : 'L';
  read_windows(config, letters, config.boolean("use_sliding_window", false), model);
}

nlohmann::json write_smollm3_config(const ModelConfig& model) {
  nlohmann::json config = write_qwen_keys(model);
  config.erase("max_window_layers");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    config["no_rope_layers"].push_back(model.rotates_in(layer) ? 1 : 0);
  }
  return config;
}

}  // namespace

Family smollm3_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.rotary = {.theta = 2e6, .pattern = "RRRN"};
  return {.name = "smollm3",
          .architecture = "SmolLM3ForCausalLM",
          .block = block,
          .ties_by_default = true,
          .config_defaults = R"({"vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36,
              "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768})",
          .read_config = read_smollm3_config,
          .write_config = write_smollm3_config};
}

}  // namespace triax::model
