// Qwen 3's mixtures of experts. Some layers may keep a plain MLP, of a width of its own.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

std::string read_expert_pattern(const HfObject& config, int64_t layers) {
  const int64_t step = config.size("decoder_sparse_step", 1);
  const nlohmann::json plain = config["mlp_only_layers"];
  if (!plain.is_null() && !plain.is_array()) config.refuse("mlp_only_layers", "is not a list");
  std::string letters;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const bool is_listed = std::find(plain.begin(), plain.end(), layer) != plain.end();
    letters += is_listed || (layer + 1) % step != 0 ? 'D' : 'E';
  }
  return shortest_pattern(letters);
}

void read_qwen3_moe_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_attention_bias(config, model);
  config.allow("layer_types", {nullptr});
  read_windows(config, "S", config.boolean("use_sliding_window", false), model);
  read_expert_keys(config, model);
  MlpConfig& mlp = model.block.mlp;
  mlp.experts.normalises = config.boolean("norm_topk_prob", false);
  mlp.experts.pattern = read_expert_pattern(config, model.layers);
  if (mlp.experts.pattern != "E") mlp.experts.dense_width = mlp.width;
  mlp.width = config.size("moe_intermediate_size", 768);
}

nlohmann::json write_qwen3_moe_config(const ModelConfig& model) {
  const MlpConfig& mlp = model.block.mlp;
  nlohmann::json config = write_expert_keys(model, "num_experts");
  config["use_sliding_window"] = model.block.attention.window > 0;
  config["sliding_window"] = sliding_window_of(model);
  config["norm_topk_prob"] = mlp.experts.normalises;
  config["moe_intermediate_size"] = mlp.width;
  config["mlp_only_layers"] = nlohmann::json::array();
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (model.experts_in(layer) > 0) continue;
    config["mlp_only_layers"].push_back(layer);
    config["intermediate_size"] = model.mlp_width(layer);
  }
  return config;
}

}  // namespace

Family qwen3_moe_family() {
  LayerConfig block = llama_block(1e-6);
  block.attention.qk_norm = true;
  block.mlp.experts = {.count = 128, .per_token = 8};
  return {.name = "qwen3_moe",
          .architecture = "Qwen3MoeForCausalLM",
          .block = block,
          .config_defaults = R"({"vocab_size": 151936, "hidden_size": 2048, "num_hidden_layers": 24,
              "intermediate_size": 6144, "num_key_value_heads": 4,
              "max_position_embeddings": 32768, "sliding_window": 4096})",
          .read_config = read_qwen3_moe_config,
          .write_config = write_qwen3_moe_config};
}

}  // namespace triax::model
