// Qwen 2 and 2.5: a Llama with biases on the queries, keys and values.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_qwen2_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_qwen_windows(config, model);
}

}  // namespace

Family qwen2_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.qkv_bias = true;
  return {.name = "qwen2",
          .architecture = "Qwen2ForCausalLM",
          .block = block,
          .config_defaults = R"({"vocab_size": 151936, "intermediate_size": 22016,
              "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096})",
          .read_config = read_qwen2_config,
          .write_config = write_qwen_keys,
          .imposed_tokenizer = "Qwen2Tokenizer"};
}

}  // namespace triax::model
