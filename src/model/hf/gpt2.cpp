// GPT-2: layer normalisation, learned positions, GELU and biases.
#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

// Absent keys have the defaults of transformers' GPT2Config, which also takes the general names.
void read_gpt2_config(const HfObject& config, ModelConfig& model) {
  read_activation(config, "activation_function", model);
  config.allow("scale_attn_weights", {true});
  config.allow("scale_attn_by_inverse_layer_idx", {false});
  config.allow("add_cross_attention", {false});
  AttentionConfig& attention = model.block.attention;
  model.layers =
      config.size("num_hidden_layers", config.size("n_layer", 12, most_layers), most_layers);
  model.hidden = config.size("hidden_size", config.size("n_embd", 768));
  attention.heads = config.size("num_attention_heads", config.size("n_head", 12));
  attention.kv_heads = attention.heads;
  model.vocab = config.size("vocab_size", 50'257);
  model.max_positions = config.size("max_position_embeddings", config.size("n_positions", 1024));
  model.block.norm.epsilon = config.number("layer_norm_epsilon", 1e-5);
  model.block.mlp.width = config.size("n_inner", 4 * model.hidden);
  require_whole_heads(config, "n_head", model);
  refuse_windows(config, model);
}

nlohmann::json write_gpt2_config(const ModelConfig& model) {
  return {{"activation_function", activation_name(model)},
          {"n_layer", model.layers},
          {"n_embd", model.hidden},
          {"n_head", model.block.attention.heads},
          {"n_inner", model.block.mlp.width},
          {"n_positions", model.max_positions},
          {"n_ctx", model.max_positions},  // for llama.cpp's converter
          {"layer_norm_epsilon", model.block.norm.epsilon},
          {"attn_pdrop", 0.0},
          {"embd_pdrop", 0.0},
          {"resid_pdrop", 0.0}};
}

// transformers' GPT-2 has a key-value head for each query head, so an export repeats shared ones.
std::vector<Range> gpt2_qkv_runs(const ModelConfig& model) {
  const AttentionConfig& attention = model.block.attention;
  if (attention.kv_heads == attention.heads) return {{0, 3 * model.hidden}};
  std::vector<Range> runs = {{0, model.hidden}};
  for (const int64_t first : {model.hidden, model.hidden + model.kv_width()}) {
    for (int64_t head = 0; head < attention.heads; ++head) {
      const int64_t row = first + head / (attention.heads / attention.kv_heads) * model.head_size();
      runs.push_back({row, row + model.head_size()});
    }
  }
  return runs;
}

}  // namespace

Family gpt2_family() {
  return {.name = "gpt2",
          .architecture = "GPT2LMHeadModel",
          .block = {.attention = {.qkv_bias = true, .out_bias = true}, .mlp = {.bias = true}},
          .ties_by_default = true,
          .read_config = read_gpt2_config,
          .write_config = write_gpt2_config,
          .tensors = {.prefix = "transformer.",
                      .tokens = "wte",
                      .positions = "wpe",
                      .blocks = "h",
                      .output_norm = "ln_f",
                      .attention_norm = "ln_1",
                      .qkv = {"attn.c_attn"},
                      .out = "attn.c_proj",
                      .mlp_norm = "ln_2",
                      .up = {"mlp.c_fc"},
                      .down = "mlp.c_proj",
                      .transposed = true,
                      .qkv_runs = gpt2_qkv_runs}};
}

}  // namespace triax::model
