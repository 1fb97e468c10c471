// Phi-3 and Phi-4: a Llama with fused matrices, LongRoPE, and perhaps a window.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

void read_phi3_config(const HfObject& config, ModelConfig& model) {
  constexpr auto longrope = RopeScaling::Kind::longrope;
  read_sizes(config, model);
  model.block.norm.epsilon = config.number("rms_norm_eps", 1e-5);
  read_activation(config, "hidden_act", model);
  read_rotary(config,
              {.takes_fraction = true,
               .types = {{"longrope", longrope}, {"su", longrope}, {"yarn", longrope}}},
              model);
  config.allow("layer_types", {nullptr});
  read_windows(config, "S", true, model);
}

nlohmann::json write_phi3_config(const ModelConfig& model) {
  nlohmann::json config = write_llama_keys(model);
  config["sliding_window"] = sliding_window_of(model);
  // Phi3Config's own key overrules that in rope_scaling.
  const auto key = "original_max_position_embeddings";
  config[key] =
      config.value("rope_scaling", nlohmann::json::object()).value(key, model.max_positions);
  return config;
}

}  // namespace

Family phi3_family() {
  return {
      .name = "phi3",
      .architecture = "Phi3ForCausalLM",
      .block = llama_block(1e-5),
      .config_defaults = R"({"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
              "max_position_embeddings": 4096, "original_max_position_embeddings": 4096})",
      .read_config = read_phi3_config,
      .write_config = write_phi3_config,
      .published_code = "modeling_phi3.Phi3ForCausalLM",
      .tensors = {.qkv = {"self_attn.qkv_proj"}, .up = {"mlp.gate_up_proj"}}};
}

}  // namespace triax::model
