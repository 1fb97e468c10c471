// Mixtral: a Mistral whose MLPs are experts, with weights that add up to 1 for each token.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_mixtral_config(const HfObject& config, ModelConfig& model) {
  read_llama_keys(config, model);
  read_expert_keys(config, model);
  config.allow("router_jitter_noise", {0});
  config.allow("layer_types", {nullptr});
  read_windows(config, "S", true, model);
}

nlohmann::json write_mixtral_config(const ModelConfig& model) {
  nlohmann::json config = write_expert_keys(model, "num_local_experts");
  config["sliding_window"] = sliding_window_of(model);
  return config;
}

}  // namespace

Family mixtral_family() {
  LayerConfig block = llama_block(1e-5);
  block.attention.rotary->theta = 1e6;
  block.mlp.experts = {.count = 8, .per_token = 2};
  return {.name = "mixtral",
          .architecture = "MixtralForCausalLM",
          .block = block,
          .config_defaults = R"({"intermediate_size": 14336, "num_key_value_heads": 8,
              "max_position_embeddings": 131072, "rope_theta": 1e6})",
          .read_config = read_mixtral_config,
          .write_config = write_mixtral_config,
          .tensors = {.router = "block_sparse_moe.gate",
                      .experts = "block_sparse_moe.experts",
                      .expert_up = {"w1", "w3"},
                      .expert_down = "w2"}};
}

}  // namespace triax::model
