// Qwen 3: a Llama that normalises each head's query and key.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_qwen3_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_attention_bias(config, model);
  read_qwen_windows(config, model);
}

}  // namespace

Family qwen3_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.qk_norm = true;
  return {.name = "qwen3",
          .architecture = "Qwen3ForCausalLM",
          .block = block,
          .config_defaults = R"({"vocab_size": 151936, "intermediate_size": 22016, "head_dim": 128,
              "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096})",
          .read_config = read_qwen3_config,
          .write_config = write_qwen_keys};
}

}  // namespace triax::model
