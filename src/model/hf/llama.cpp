// Llama 2 and 3: RMS normalisation, rotary positions, SwiGLU and no biases.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_llama_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  require_whole_heads(config, "num_attention_heads", model);
  read_attention_bias(config, model);
  model.block.mlp.bias = config.boolean("mlp_bias", false);
  refuse_windows(config, model);
}

}  // namespace

Family llama_family() {
  return {.name = "llama",
          .architecture = "LlamaForCausalLM",
          .block = llama_block(1e-5),
          .config_defaults = R"({"rms_norm_eps": 1e-6})",
          .read_config = read_llama_config,
          .write_config = write_llama_keys};
}

}  // namespace triax::model
