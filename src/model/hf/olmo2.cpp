// OLMo 2: a Llama with its norms after the sublayers, and a QK norm over all heads together.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_olmo2_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_attention_bias(config, model);
  refuse_windows(config, model);
}

}  // namespace

Family olmo2_family() {
  LayerConfig block = llama_block(1e-5);
  block.attention.qk_norm = block.attention.qk_norm_spans_heads = true;
  block.norm.before = false;
  block.norm.after = true;
  return {.name = "olmo2",
          .architecture = "Olmo2ForCausalLM",
          .block = block,
          .config_defaults = R"({"vocab_size": 50304})",
          .read_config = read_olmo2_config,
          .write_config = write_llama_keys};
}

}  // namespace triax::model
