#include "model/hf/config_keys.h"

#include <algorithm>

namespace triax::model {
namespace {

using nlohmann::json;
using enum runtime::Nonlinearity;

// An export takes the first name of each.
const std::vector<std::pair<std::string, runtime::Nonlinearity>> activations = {
    {"silu", silu},           {"swish", silu},
    {"gelu_new", gelu_tanh},  {"gelu_pytorch_tanh", gelu_tanh},
    {"gelu_fast", gelu_tanh}, {"gelu", gelu_erf}};

int64_t window_in(const HfObject& config) {
  const bool is_endless = to_python_json(config["sliding_window"].dump()) == "Infinity";
  return is_endless ? 0 : config.size("sliding_window", 0);
}

// A letter for each layer, as in AttentionConfig::window_pattern. Empty without layer_types.
std::string listed_layers(const HfObject& config, int64_t layers) {
  std::string letters;
  for (const json& type : config["layer_types"]) {
    if (type != "sliding_attention" && type != "full_attention") {
      config.refuse("layer_types", fmt::format("is not supported: it has {}", type.dump()));
    }
    letters += type == "sliding_attention" ? 'S' : 'L';
  }
  if (config.has("layer_types") && std::ssize(letters) != layers) {
    config.refuse("layer_types", fmt::format("does not list {} layers", layers));
  }
  return letters;
}

}  // namespace

LayerConfig llama_block(double norm_epsilon) {
  return {.attention = {.rotary = RotaryConfig()},
          .mlp = {.activation = silu, .gated = true},
          .norm = {.kind = NormConfig::Kind::rms, .epsilon = norm_epsilon}};
}

void read_sizes(const HfObject& config, ModelConfig& model) {
  AttentionConfig& attention = model.block.attention;
  model.layers = config.size("num_hidden_layers", 32, most_layers);
  model.hidden = config.size("hidden_size", 4096);
  model.vocab = config.size("vocab_size", 32'000);
  model.max_positions = config.size("max_position_embeddings", 2048);
  model.block.mlp.width = config.size("intermediate_size", 11'008);
  attention.heads = config.size("num_attention_heads", 32);
  attention.kv_heads = config.size("num_key_value_heads", attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("does not divide {} heads", attention.heads));
  }
  attention.head_size = config.size("head_dim", model.hidden / attention.heads, 1 << 16);
  if (attention.head_size == 0) require_whole_heads(config, "num_attention_heads", model);
}

void require_whole_heads(const HfObject& config, const std::string& key, const ModelConfig& model) {
  if (model.hidden % model.block.attention.heads == 0) return;
  config.refuse(key, fmt::format("does not divide the width {}", model.hidden));
}

void read_activation(const HfObject& config, const std::string& key, ModelConfig& model) {
  std::vector<json> names;
  for (const auto& [name, function] : activations) {
    names.emplace_back(name);
    if (config[key] == name) model.block.mlp.activation = function;
  }
  config.allow(key, names);
}

std::string activation_name(const ModelConfig& model) {
  const auto function_of = [](const auto& entry) { return entry.second; };
  return std::ranges::find(activations, model.block.mlp.activation, function_of)->first;
}

void read_llama_keys(const HfObject& config, ModelConfig& model) {
  read_sizes(config, model);
  model.block.norm.epsilon = config.number("rms_norm_eps", model.block.norm.epsilon);
  read_activation(config, "hidden_act", model);
  read_rotary(config, {}, model);
}

json write_llama_keys(const ModelConfig& model) {
  const AttentionConfig& attention = model.block.attention;
  json config = {{"hidden_act", activation_name(model)},
                 {"num_hidden_layers", model.layers},
                 {"hidden_size", model.hidden},
                 {"num_attention_heads", attention.heads},
                 {"num_key_value_heads", attention.kv_heads},
                 {"head_dim", model.head_size()},
                 {"intermediate_size", model.block.mlp.width},
                 {"max_position_embeddings", model.max_positions},
                 {"rms_norm_eps", model.block.norm.epsilon}};
  if (attention.out_bias) config["attention_bias"] = true;
  if (model.block.mlp.bias) config["mlp_bias"] = true;
  config.update(write_rotary(model, {}));
  return config;
}

void read_attention_bias(const HfObject& config, ModelConfig& model) {
  AttentionConfig& attention = model.block.attention;
  attention.qkv_bias = attention.out_bias = config.boolean("attention_bias", attention.out_bias);
}

void read_windows(const HfObject& config, std::string pattern, bool is_used, ModelConfig& model) {
  AttentionConfig& attention = model.block.attention;
  attention.window = is_used ? window_in(config) : 0;
  if (config.has("layer_types")) {
    pattern = listed_layers(config, model.layers);
    if (attention.window == 0 && pattern.find('S') != std::string::npos) {
      config.refuse("layer_types", "has sliding layers, but the model has no window in use");
    }
  }
  if (pattern.find('S') >= model.layers) attention.window = 0;
  if (attention.window > 0) attention.window_pattern = shortest_pattern(pattern);
}

void refuse_windows(const HfObject& config, const ModelConfig& model) {
  const std::string cause =
      fmt::format("is not supported; {} attends to every position", model.family);
  const int64_t window = window_in(config);
  if (window > 0 && window < model.max_positions) config.refuse("sliding_window", cause);
  if (listed_layers(config, model.layers).find('S') != std::string::npos)
    config.refuse("layer_types", cause);
}

json sliding_window_of(const ModelConfig& model) {
  return model.block.attention.window > 0 ? json(model.block.attention.window) : json();
}

json layer_types_of(const ModelConfig& model) {
  json types;
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    types.push_back(model.window_of(layer) > 0 ? "sliding_attention" : "full_attention");
  }
  return types;
}

void read_qwen_windows(const HfObject& config, ModelConfig& model) {
  const int64_t full = config["max_window_layers"] == 0 ? 0 : config.size("max_window_layers", 28);
  std::string pattern(std::min(full, model.layers), 'L');
  pattern.resize(model.layers, 'S');
  read_windows(config, pattern, config.boolean("use_sliding_window", false), model);
}

json write_qwen_keys(const ModelConfig& model) {
  json config = write_llama_keys(model);
  const json types = config["layer_types"] = layer_types_of(model);
  config["use_sliding_window"] = model.block.attention.window > 0;
  config["sliding_window"] = sliding_window_of(model);
  config["max_window_layers"] =
      std::find(types.begin(), types.end(), "sliding_attention") - types.begin();
  return config;
}

void read_expert_keys(const HfObject& config, ModelConfig& model) {
  ExpertConfig& experts = model.block.mlp.experts;
  const int64_t local = config.size("num_local_experts", experts.count, most_experts);
  experts.count = config.size("num_experts", local, most_experts);
  if (config.has("num_local_experts") && local != experts.count) {
    config.refuse("num_local_experts", fmt::format("contradicts num_experts = {}", experts.count));
  }
  experts.per_token = config.size("num_experts_per_tok", experts.per_token);
  if (experts.per_token > experts.count) {
    config.refuse("num_experts_per_tok", fmt::format("is more than the {} experts", experts.count));
  }
}

json write_expert_keys(const ModelConfig& model, const std::string& count_key) {
  json config = write_llama_keys(model);
  config[count_key] = model.block.mlp.experts.count;
  config["num_experts_per_tok"] = model.block.mlp.experts.per_token;
  return config;
}

std::string shortest_pattern(const std::string& letters) {
  size_t period = 1;
  while (!letters.starts_with(std::string_view(letters).substr(period))) ++period;
  return letters.substr(0, period);
}

}  // namespace triax::model
