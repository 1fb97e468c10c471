// OLMoE: a Llama with experts, and a QK norm over all heads together.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_olmoe_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  if (model.query_width() != model.hidden) {
    config.refuse("head_dim", "is not hidden_size / num_attention_heads, as olmoe's QK norm needs");
  }
  read_attention_bias(config, model);
  refuse_windows(config, model);
  read_expert_keys(config, model);
  model.block.mlp.experts.normalises = config.boolean("norm_topk_prob", false);
}

nlohmann::json write_olmoe_config(const ModelConfig& model) {
  nlohmann::json config = write_expert_keys(model, "num_experts");
  config["norm_topk_prob"] = model.block.mlp.experts.normalises;
  return config;
}

}  // namespace

Family olmoe_family() {
  LayerConfig block = llama_block(1e-5);
  block.attention.qk_norm = block.attention.qk_norm_spans_heads = true;
  block.mlp.experts = {.count = 64, .per_token = 8, .normalises = false};
  return {.name = "olmoe",
          .architecture = "OlmoeForCausalLM",
          .block = block,
          .config_defaults = R"({"vocab_size": 50304, "hidden_size": 2048, "num_hidden_layers": 16,
              "intermediate_size": 2048, "num_attention_heads": 16,
              "max_position_embeddings": 4096})",
          .read_config = read_olmoe_config,
          .write_config = write_olmoe_config};
}

}  // namespace triax::model
