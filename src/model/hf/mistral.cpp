// Mistral: a Llama with a sliding window in every layer.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_mistral_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_windows(config, "S", true, model);
}

nlohmann::json write_mistral_config(const ModelConfig& model) {
  nlohmann::json config = write_llama_keys(model);
  config["sliding_window"] = sliding_window_of(model);
  return config;
}

}  // namespace

Family mistral_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.window = 4096;
  return {.name = "mistral",
          .architecture = "MistralForCausalLM",
          .block = block,
          .config_defaults = R"({"intermediate_size": 14336, "num_key_value_heads": 8,
              "max_position_embeddings": 131072, "sliding_window": 4096})",
          .read_config = read_mistral_config,
          .write_config = write_mistral_config};
}

}  // namespace triax::model
