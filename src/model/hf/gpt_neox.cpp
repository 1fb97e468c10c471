// GPT-NeoX and Pythia: layer normalisation, biases, GELU, attention and MLP side by side, and
// rotary positions on a quarter of each head.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

const RopeKeys neox_rope{
    .theta = "rotary_emb_base", .fraction = "rotary_pct", .takes_fraction = true};

void read_neox_config(const HfObject& config, ModelConfig& model) {
  read_sizes(config, model);
  require_whole_heads(config, "num_attention_heads", model);
  config.allow("num_key_value_heads", {model.block.attention.heads});
  config.allow("head_dim", {model.hidden / model.block.attention.heads});
  model.block.norm.epsilon = config.number("layer_norm_eps", 1e-5);
  model.block.parallel_residual = config.boolean("use_parallel_residual", true);
  read_activation(config, "hidden_act", model);
  read_attention_bias(config, model);
  read_rotary(config, neox_rope, model);
  refuse_windows(config, model);
}

nlohmann::json write_neox_config(const ModelConfig& model) {
  nlohmann::json config = {{"hidden_act", activation_name(model)},
                           {"num_hidden_layers", model.layers},
                           {"hidden_size", model.hidden},
                           {"num_attention_heads", model.block.attention.heads},
                           {"intermediate_size", model.block.mlp.width},
                           {"max_position_embeddings", model.max_positions},
                           {"layer_norm_eps", model.block.norm.epsilon},
                           {"attention_bias", model.block.attention.qkv_bias},
                           {"use_parallel_residual", model.block.parallel_residual}};
  config.update(write_rotary(model, neox_rope));
  return config;
}

// Each head's query, key and value follow each other. An export repeats shared key-value heads.
std::vector<Range> neox_qkv_runs(const ModelConfig& model) {
  const AttentionConfig& attention = model.block.attention;
  const int64_t size = model.head_size();
  std::vector<Range> runs;
  for (int64_t head = 0; head < attention.heads; ++head) {
    const int64_t key = model.query_width() + head / (attention.heads / attention.kv_heads) * size;
    for (const int64_t row : {head * size, key, key + model.kv_width()})
      runs.push_back({row, row + size});
  }
  return runs;
}

}  // namespace

Family gpt_neox_family() {
  return {.name = "gpt_neox",
          .architecture = "GPTNeoXForCausalLM",
          .block = {.attention = {.qkv_bias = true,
                                  .out_bias = true,
                                  .rotary = RotaryConfig{.fraction = 0.25}},
                    .mlp = {.activation = runtime::Nonlinearity::gelu_erf, .bias = true},
                    .parallel_residual = true},
          .config_defaults = R"({"vocab_size": 50432, "hidden_size": 6144, "num_hidden_layers": 44,
              "num_attention_heads": 64, "intermediate_size": 24576})",
          .read_config = read_neox_config,
          .write_config = write_neox_config,
          .tensors = {.prefix = "gpt_neox.",
                      .tokens = "embed_in",
                      .output_norm = "final_layer_norm",
                      .output = "embed_out",
                      .qkv = {"attention.query_key_value"},
                      .out = "attention.dense",
                      .up = {"mlp.dense_h_to_4h"},
                      .down = "mlp.dense_4h_to_h",
                      .qkv_runs = neox_qkv_runs}};
}

}  // namespace triax::model
