#include "model/hf/settings.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "model/checkpoint/checked_json.h"

namespace triax::model {
namespace {

using checked_json::Json;

const std::string hf_generation_file = "generation_config.json";
const std::string hf_tokenizer_config_file = "tokenizer_config.json";
const std::string hf_special_tokens_file = "special_tokens_map.json";
const std::string hf_chat_template_file = "chat_template.jinja";

constexpr int64_t hf_settings_byte_limit = int64_t{32} << 20;
constexpr int64_t hf_size_limit = int64_t{1} << 24;
constexpr int64_t hf_layer_limit = 10'000;

// A JSON object of one of the files. A null member counts as absent.
class HfObject {
 public:
  // A file that is absent is an empty object.
  HfObject(const Companions& files, const Path& folder, const std::string& name)
      : place_((folder / name).string() + ": ") {
    const auto file = files.find(name);
    if (file == files.end()) return;
    try {
      json_ = checked_json::parse(file->second);
    } catch (const InputError& error) {
      throw InputError("{}{}; mend it or fetch it again", place_, error.what());
    }
    if (!json_.is_object()) throw InputError("{}is not a JSON object", place_);
  }

  const Json& json() const { return json_; }

  Json operator[](const std::string& key) const { return json_.value(key, Json()); }
  bool has(const std::string& key) const { return !(*this)[key].is_null(); }

  HfObject object(const std::string& key) const {
    if (has(key) && !(*this)[key].is_object()) refuse(key, "is not an object");
    return {has(key) ? (*this)[key] : Json::object(), place_ + key + "."};
  }

  int64_t size(const std::string& key, int64_t fallback, int64_t most = hf_size_limit) const {
    const double value = number(key, static_cast<double>(fallback));
    if (value < 1 || value > static_cast<double>(most) || value != std::floor(value)) {
      refuse(key, "is not a whole number from 1 to " + format_count(most));
    }
    return static_cast<int64_t>(value);
  }

  // Without a fallback, it is required.
  double number(const std::string& key, std::optional<double> fallback = {}) const {
    if (!has(key) && fallback) return *fallback;
    const Json value = (*this)[key];
    if (!value.is_number() || value.get<double>() <= 0) refuse(key, "is not a positive number");
    return value.get<double>();
  }

  bool boolean(const std::string& key, bool fallback) const {
    if (has(key) && !(*this)[key].is_boolean()) refuse(key, "is not true or false");
    return has(key) ? (*this)[key].get<bool>() : fallback;
  }

  // Refuses the key unless it is absent or has one of these values.
  void allow(const std::string& key, std::initializer_list<Json> values) const {
    if (!has(key) || std::ranges::count(values, (*this)[key]) > 0) return;
    std::vector<std::string> shown;
    shown.reserve(values.size());
    for (const Json& value : values) shown.push_back(value.dump());
    refuse(key, "is not supported; triax runs models with " + format_list(shown, "or"));
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const {
    constexpr size_t most = 100;
    std::string value = (*this)[key].dump(-1, ' ', true);
    if (value.size() > most) value = value.substr(0, most) + "...";
    throw InputError("{}{} = {} {}", place_, key, value, cause);
  }

 private:
  HfObject(Json json, std::string place) : json_(std::move(json)), place_(std::move(place)) {}

  Json json_ = Json::object();
  std::string place_;
};

// Absent keys have the defaults of transformers' GPT2Config, which also takes the general names.
ModelConfig parse_gpt2_config(const HfObject& config) {
  config.allow("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  config.allow("scale_attn_weights", {true});
  config.allow("scale_attn_by_inverse_layer_idx", {false});
  config.allow("add_cross_attention", {false});
  ModelConfig model{
      .family = Family::gpt2,
      .layers = config.size("num_hidden_layers", config.size("n_layer", 12, hf_layer_limit),
                            hf_layer_limit),
      .hidden = config.size("hidden_size", config.size("n_embd", 768)),
      .heads = config.size("num_attention_heads", config.size("n_head", 12)),
      .vocab = config.size("vocab_size", 50'257),
      .max_positions = config.size("max_position_embeddings", config.size("n_positions", 1024)),
      .tie_embeddings = config.boolean("tie_word_embeddings", true),
      .norm_eps = config.number("layer_norm_epsilon", 1e-5)};
  model.kv_heads = model.heads;
  model.mlp_hidden = config.size("n_inner", 4 * model.hidden);
  return model;
}

// Before version 5, transformers wrote rope_theta and rope_scaling; since then, rope_parameters.
void parse_rope(const HfObject& config, ModelConfig& model) {
  const HfObject rope =
      config.object(config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling");
  model.rope_theta = rope.number("rope_theta", config.number("rope_theta", 10'000));
  config.allow("partial_rotary_factor", {1});
  rope.allow("partial_rotary_factor", {1});
  for (const auto& [key, value] : rope.json().items()) {
    if (value.is_object()) rope.refuse(key, "is not supported; all layers must rotate alike");
  }
  const std::string type = rope.has("rope_type") ? "rope_type" : "type";
  rope.allow(type, {"default", "llama3"});
  if (rope[type] != "llama3") return;
  const std::string original = "original_max_position_embeddings";
  model.rope_scaling = {
      .factor = rope.number("factor"),
      .low_frequency = rope.number("low_freq_factor"),
      .high_frequency = rope.number("high_freq_factor"),
      .original_positions = config.size(original, rope.size(original, model.max_positions))};
  if (model.rope_scaling->high_frequency <= model.rope_scaling->low_frequency) {
    rope.refuse("high_freq_factor", "is not above low_freq_factor");
  }
}

ModelConfig parse_llama_config(const HfObject& config) {
  config.allow("hidden_act", {"silu", "swish"});
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    config.allow(key, {false});
  }
  ModelConfig model{.family = Family::llama,
                    .layers = config.size("num_hidden_layers", 32, hf_layer_limit),
                    .hidden = config.size("hidden_size", 4096),
                    .heads = config.size("num_attention_heads", 32),
                    .mlp_hidden = config.size("intermediate_size", 11'008),
                    .vocab = config.size("vocab_size", 32'000),
                    .max_positions = config.size("max_position_embeddings", 2048),
                    .tie_embeddings = config.boolean("tie_word_embeddings", false),
                    .norm_eps = config.number("rms_norm_eps", 1e-6)};
  model.kv_heads = config.size("num_key_value_heads", model.heads);
  if (model.heads % model.kv_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("does not divide {} heads", model.heads));
  }
  if (config.has("head_dim") && config["head_dim"] != model.head_size()) {
    config.refuse("head_dim", "is not supported; it must be hidden_size / num_attention_heads");
  }
  parse_rope(config, model);
  return model;
}

// A number or a list of them. Configurations keep default ids that their vocabulary lacks.
std::vector<int32_t> token_ids_of(const HfObject& file, const std::string& key, int64_t vocab) {
  std::vector<int32_t> ids;
  for (const Json& id : file[key]) {
    if (!id.is_number_integer()) file.refuse(key, "is not a token's id or a list of them");
    if (id >= 0 && id < vocab) ids.push_back(id.get<int32_t>());
  }
  return ids;
}

// A token is given as its text, or as an object with that content.
Json text_of_token(const Json& token) {
  return token.is_object() ? token.value("content", token) : token;
}

// tokenizer_config.json. In folders from before added_tokens_decoder, special_tokens_map.json
// overrules it. That file's objects become text, since transformers refuses them in this one.
Json tokenizer_settings(const Companions& files, const Path& folder) {
  Json settings = HfObject(files, folder, hf_tokenizer_config_file).json();
  if (settings.contains("added_tokens_decoder")) return settings;
  const HfObject older(files, folder, hf_special_tokens_file);
  for (const auto& [key, value] : older.json().items()) {
    Json& tokens = settings[key] = text_of_token(value);
    if (!tokens.is_array()) continue;
    for (Json& token : tokens) token = text_of_token(token);
  }
  return settings;
}

std::optional<int32_t> find_named_token(const Json& token, const Tokenizer& tokenizer) {
  const Json text = text_of_token(token);
  return text.is_string() ? tokenizer.find_token(text.get<std::string>()) : std::nullopt;
}

// transformers applies these settings on top of tokenizer.json, where triax would not.
void check_tokenizer_config(const HfObject& config, const Tokenizer& tokenizer) {
  const char* cure = "load the tokenizer in transformers and call save_pretrained";
  if (config["add_prefix_space"] == true && tokenizer.encode("a") != tokenizer.encode(" a") &&
      config["tokenizer_class"].dump().starts_with("\"GPT2")) {
    config.refuse("add_prefix_space", fmt::format("disagrees with tokenizer.json; {}", cure));
  }
  const HfObject added = config.object("added_tokens_decoder");
  for (const auto& [id, token] : added.json().items()) {
    if (token.is_object() && token.value("special", Json()) != true &&
        !find_named_token(token, tokenizer)) {
      added.refuse(id, fmt::format("is not in tokenizer.json; {}", cure));
    }
  }
}

Json format_gpt2_config(const ModelConfig& model) {
  return {{"architectures", Json::array({"GPT2LMHeadModel"})},
          {"activation_function", "gelu_new"},
          {"n_layer", model.layers},
          {"n_embd", model.hidden},
          {"n_head", model.heads},
          {"n_inner", model.mlp_hidden},
          {"n_positions", model.max_positions},
          {"layer_norm_epsilon", model.norm_eps},
          {"attn_pdrop", 0.0},
          {"embd_pdrop", 0.0},
          {"resid_pdrop", 0.0}};
}

// Rotary positions have the older form, which every version of transformers reads.
Json format_llama_config(const ModelConfig& model) {
  Json config = {{"architectures", Json::array({"LlamaForCausalLM"})},
                 {"hidden_act", "silu"},
                 {"num_hidden_layers", model.layers},
                 {"hidden_size", model.hidden},
                 {"num_attention_heads", model.heads},
                 {"num_key_value_heads", model.kv_heads},
                 {"intermediate_size", model.mlp_hidden},
                 {"max_position_embeddings", model.max_positions},
                 {"rms_norm_eps", model.norm_eps},
                 {"rope_theta", model.rope_theta}};
  if (const auto& scaling = model.rope_scaling) {
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", scaling->factor},
                              {"low_freq_factor", scaling->low_frequency},
                              {"high_freq_factor", scaling->high_frequency},
                              {"original_max_position_embeddings", scaling->original_positions}};
  }
  return config;
}

// The members that config.json and generation_config.json share.
Json format_token_ids(const StoredModel& model) {
  const SpecialTokens& special = model.special;
  const HfObject imported(model.companions, model.folder, hf_config_file);
  const auto imported_id = [&](const char* key, std::optional<int32_t> fallback) {
    const std::vector<int32_t> ids = token_ids_of(imported, key, model.config.vocab);
    if (!ids.empty()) return Json(ids.front());
    return fallback ? Json(*fallback) : Json();
  };
  Json stops = special.stops.size() == 1 ? Json(special.stops.front()) : Json(special.stops);
  return {{"bos_token_id",
           imported_id("bos_token_id", special.start ? special.start : special.end_of_document)},
          {"eos_token_id", special.stops.empty() ? Json() : std::move(stops)},
          {"pad_token_id", imported_id("pad_token_id", std::nullopt)}};
}

Json format_tokenizer_config(const StoredModel& model) {
  Json config = tokenizer_settings(model.companions, model.folder);
  // Any other class builds its own splitting rules, whatever tokenizer.json says.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const char* key : {"add_bos_token", "add_eos_token", "auto_map", "tokenizer_file",
                          "special_tokens_map_file", "name_or_path"}) {
    config.erase(key);
  }
  config["add_prefix_space"] = model.tokenizer.encode("a") == model.tokenizer.encode(" a");
  config["model_max_length"] = model.config.max_positions;
  config["model_input_names"] = Json::array({"input_ids", "attention_mask"});
  config["clean_up_tokenization_spaces"] = false;
  // An imported model keeps its own. Naming an ordinary token would make transformers look for it
  // before splitting.
  const auto name_token = [&](const char* key, std::optional<int32_t> id) {
    if (!id || !model.tokenizer.is_special(*id) || !config.value(key, Json()).is_null()) return;
    config[key] = std::string(model.tokenizer.token_bytes(*id));
  };
  name_token("eos_token", model.special.end_of_document);
  if (!config.contains("bos_token")) {
    name_token("bos_token",
               model.special.start ? model.special.start : model.special.end_of_document);
  }
  return config;
}

}  // namespace

Companions read_companions(const Path& folder) {
  Companions files;
  for (const std::string& name : {hf_config_file, hf_generation_file, hf_tokenizer_config_file,
                                  hf_special_tokens_file, hf_chat_template_file}) {
    if (!exists(symlink_status(folder / name))) continue;
    files[name] = read_text_file(folder / name, hf_settings_byte_limit);
  }
  return files;
}

ModelConfig parse_hf_config(const Companions& files, const Path& folder) {
  const HfObject config(files, folder, hf_config_file);
  if (!config.has("model_type")) config.refuse("model_type", R"(must be "gpt2" or "llama")");
  config.allow("model_type", {"gpt2", "llama"});
  config.allow("quantization_config", {nullptr});
  config.allow("pruned_heads", {Json::object()});
  config.allow("is_causal", {true});
  if (config.object("auto_map").has("AutoModelForCausalLM")) {
    config.refuse("auto_map", "is not supported: the model brings its own code");
  }
  const bool gpt2 = config["model_type"] == "gpt2";
  const ModelConfig model = gpt2 ? parse_gpt2_config(config) : parse_llama_config(config);
  if (model.hidden % (model.heads * (model.rotates() ? 2 : 1)) != 0) {
    config.refuse(gpt2 ? "n_head" : "num_attention_heads",
                  fmt::format("does not divide the width {}{}", model.hidden,
                              gpt2 ? "" : " into heads of an even size"));
  }
  for (const char* key : {"sliding_window", "attention_chunk_size"}) {
    if (config.size(key, model.max_positions) < model.max_positions) {
      config.refuse(key, "is not supported; triax attends to every position");
    }
  }
  return model;
}

SpecialTokens parse_hf_special_tokens(const Companions& files, const Path& folder,
                                      const Tokenizer& tokenizer) {
  check_tokenizer_config(HfObject(files, folder, hf_tokenizer_config_file), tokenizer);
  const TextFrame& frame = tokenizer.frame();
  if (!frame.understood || frame.before.size() > 1 || !frame.after.empty() ||
      (!frame.before.empty() && frame.before.front() >= tokenizer.vocab_size())) {
    throw InputError(
        "{}: its post_processor is not supported; triax puts at most one of the tokens before a "
        "text, and none after it",
        (folder / "tokenizer.json").string());
  }
  const HfObject generation(files, folder, hf_generation_file);
  SpecialTokens special{
      .end_of_document =
          find_named_token(tokenizer_settings(files, folder)["eos_token"], tokenizer),
      .stops = token_ids_of(
          generation.has("eos_token_id") ? generation : HfObject(files, folder, hf_config_file),
          "eos_token_id", tokenizer.vocab_size())};
  if (!frame.before.empty()) special.start = frame.before.front();
  if (!special.end_of_document && !special.stops.empty()) {
    special.end_of_document = special.stops.front();
  }
  return special;
}

Companions format_hf_settings(const StoredModel& model, DType dtype) {
  const ModelConfig& shape = model.config;
  Json config =
      shape.family == Family::gpt2 ? format_gpt2_config(shape) : format_llama_config(shape);
  config["model_type"] = family_names[static_cast<size_t>(shape.family)];
  config["vocab_size"] = shape.vocab;
  config["tie_word_embeddings"] = shape.tie_embeddings;
  config["torch_dtype"] = dtype == DType::bf16 ? "bfloat16" : "float32";
  // The first to read all of this form. Without a version, a large tokenizer is taken for a faulty
  // one of Mistral's, with a warning.
  config["transformers_version"] = "4.43.0";
  const Json ids = format_token_ids(model);
  config.update(ids);

  Json generation = HfObject(model.companions, model.folder, hf_generation_file).json();
  for (const auto& [key, id] : ids.items()) {
    if (!id.is_null() && (key == "eos_token_id" || !generation.contains(key))) generation[key] = id;
  }
  if (!generation.contains("pad_token_id") && model.special.end_of_document) {
    generation["pad_token_id"] = *model.special.end_of_document;
  }
  generation.erase("_from_model_config");

  Companions files = {{hf_config_file, config.dump(2) + "\n"},
                      {hf_generation_file, generation.dump(2) + "\n"},
                      {hf_tokenizer_config_file, format_tokenizer_config(model).dump(2) + "\n"},
                      {"tokenizer.json", model.tokenizer.to_json(model.special.start.has_value())}};
  if (const auto chat = model.companions.find(hf_chat_template_file);
      chat != model.companions.end()) {
    files.insert(*chat);
  }
  return files;
}

}  // namespace triax::model
