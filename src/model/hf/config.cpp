// config.json, both ways.
#include <algorithm>

#include "model/hf/family.h"
#include "model/hf/hf_object.h"

namespace triax::model {
namespace {

using nlohmann::json;

// Members that no family may have.
void refuse_other_models(const HfObject& config, const Family& family) {
  for (const char* key : {"quantization_config", "clip_qkv"}) config.allow(key, {nullptr});
  for (const char* key : {"pruned_heads", "per_layer_config"}) config.allow(key, {json::object()});
  config.allow("is_causal", {true});
  const json code = config.object("auto_map")["AutoModelForCausalLM"];
  const bool is_published =
      !family.published_code.empty() && code.dump().ends_with(family.published_code + '"');
  if (!code.is_null() && !is_published) {
    config.refuse("auto_map", "is not supported: the model brings its own code");
  }
}

// Writes out the sizes that have defaults.
ModelConfig resolved(ModelConfig model) {
  AttentionConfig& attention = model.block.attention;
  attention.head_size = model.head_size();
  if (attention.scalar == 0) attention.scalar = attention.head_size;
  return model;
}

ModelConfig read_as(const Family& family, HfObject config) {
  refuse_other_models(config, family);
  config.add_defaults(json::parse(family.config_defaults));
  ModelConfig model = family.model_without_sizes();
  model.tie_embeddings = config.boolean("tie_word_embeddings", family.ties_by_default);
  family.read_config(config, model);
  const char* chunk = "attention_chunk_size";
  if (to_python_json(config[chunk].dump()) != "Infinity" &&
      config.size(chunk, model.max_positions) < model.max_positions) {
    config.refuse(chunk, "is not supported; triax has sliding windows, but no chunks");
  }
  return resolved(model);
}

// Models that compute the same have equal options here. Families without shared key-value heads
// repeat them.
ModelConfig canonical(const ModelConfig& model) {
  ModelConfig same = resolved(model);
  AttentionConfig& attention = same.block.attention;
  RotaryConfig unused;
  RotaryConfig& rotary = attention.rotary ? *attention.rotary : unused;
  attention.kv_heads = attention.heads;
  attention.qk_norm_spans_heads &= attention.qk_norm;
  ExpertConfig& experts = same.block.mlp.experts;
  attention.window_pattern = rotary.pattern = experts.pattern = "";
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    attention.window_pattern += model.window_of(layer) > 0 ? 'S' : 'L';
    rotary.pattern += model.rotates_in(layer) ? 'R' : 'N';
    experts.pattern += model.experts_in(layer) > 0 ? 'E' : 'D';
  }
  if (experts.count == 0) experts = {};
  if (model.expert_layers() == model.layers) experts.dense_width = 0;
  if (attention.window_pattern.find('S') == std::string::npos) attention.window = 0;
  if (attention.window == 0) rotary.window_theta.reset();
  return same;
}

// What keeps the family's config.json from describing the model, if anything.
std::optional<std::string> obstacle_in(const Family& family, const ModelConfig& model) {
  ModelConfig wanted = canonical(model);
  ModelConfig got;
  try {
    got = canonical(read_as(family, {family.write_config(model), ""}));
  } catch (const InputError& error) {
    return error.what();
  }
  if (got.block == wanted.block && got.ends == wanted.ends) return std::nullopt;
  got.vocab = wanted.vocab;
  got.tie_embeddings = wanted.tie_embeddings;
  const std::vector<Setting> kept = list_settings(fields_of(got));
  std::vector<std::string> lost;
  for (const Setting& setting : list_settings(fields_of(wanted))) {
    const auto found = std::ranges::find(kept, setting.key, &Setting::key);
    if (found != kept.end() && found->value == setting.value) continue;
    lost.push_back(fmt::format("model.{} = {}", setting.key, setting.value));
  }
  return "it cannot have " + format_list(lost, "or");
}

}  // namespace

ModelConfig parse_hf_config(const Companions& files, const Path& folder) {
  const HfObject config(files, folder, hf_config_file);
  const std::vector<std::string> names = family_names();
  if (!config.has("model_type")) config.refuse("model_type", "must be " + quoted_choices(names));
  config.allow("model_type", std::vector<json>(names.begin(), names.end()));
  return read_as(find_family(config["model_type"].get<std::string>()), config);
}

const Family& export_family(const ModelConfig& model) {
  const Family& own = find_family(model.family);
  const std::optional<std::string> obstacle = obstacle_in(own, model);
  if (!obstacle) return own;
  for (const Family& family : families()) {
    if (!obstacle_in(family, model)) return family;
  }
  throw InputError("transformers has no family for this model; in its {}, {}", own.name, *obstacle);
}

json format_hf_config(const ModelConfig& model) {
  const Family& family = find_family(model.family);
  json config = family.write_config(model);
  config["architectures"] = json::array({family.architecture});
  config["model_type"] = family.name;
  config["vocab_size"] = model.vocab;
  config["tie_word_embeddings"] = model.tie_embeddings;
  return config;
}

}  // namespace triax::model
