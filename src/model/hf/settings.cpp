// The files beside config.json: special tokens, generation settings and chat templates.
#include <utility>

#include "model/hf/family.h"
#include "model/hf/hf_object.h"

namespace triax::model {
namespace {

using checked_json::Json;

const std::string hf_special_tokens_file = "special_tokens_map.json";

constexpr int64_t hf_settings_byte_limit = int64_t{32} << 20;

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

// An imported model keeps its own. Naming an ordinary token would make transformers look for it
// before splitting.
void name_missing_tokens(const StoredTokenizer& stored, Json& config) {
  const auto& [tokenizer, special, companions, folder] = stored;
  const auto name_token = [&](const char* key, std::optional<int32_t> id) {
    if (!id || !stored.tokenizer.is_special(*id) || !config.value(key, Json()).is_null()) return;
    config[key] = std::string(stored.tokenizer.token_bytes(*id));
  };
  name_token("eos_token", special.end_of_document);
  // GPTNeoXTokenizer's default.
  if (!config.contains("pad_token")) name_token("pad_token", tokenizer.find_token("<|padding|>"));
  if (!config.contains("bos_token"))
    name_token("bos_token", special.start ? special.start : special.end_of_document);
}

Json format_tokenizer_config(const StoredModel& model) {
  Json config = tokenizer_settings(model.companions, model.folder);
  const std::string_view imposed = find_family(model.config.family).imposed_tokenizer;
  const bool would_be_replaced =
      !imposed.empty() && config["tokenizer_class"].dump().find(imposed) != 1;
  // Any other class builds its own splitting rules, whatever tokenizer.json says.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const char* key : {"add_bos_token", "add_eos_token", "auto_map", "tokenizer_file",
                          "special_tokens_map_file", "name_or_path"}) {
    config.erase(key);
  }
  // With an auto_map, AutoTokenizer takes the class above. It looks for code only if told to trust
  // it.
  if (would_be_replaced) config["auto_map"]["AutoTokenizer"] = {nullptr, "no_code.IsNeeded"};
  config["add_prefix_space"] = model.tokenizer.encode("a") == model.tokenizer.encode(" a");
  config["model_max_length"] = model.config.max_positions;
  config["model_input_names"] = Json::array({"input_ids", "attention_mask"});
  config["clean_up_tokenization_spaces"] = false;
  if (model.companions.contains(hf_chat_template_file)) config.erase("chat_template");
  name_missing_tokens(model.stored_tokenizer(), config);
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
  std::error_code absent;
  for (const std::filesystem::directory_entry& entry :
       std::filesystem::directory_iterator(folder / hf_chat_templates_folder, absent)) {
    const Path& file = entry.path();
    if (file.extension() != ".jinja") continue;
    files[hf_chat_templates_folder / file.filename()] =
        read_text_file(file, hf_settings_byte_limit);
  }
  return files;
}

SpecialTokens parse_hf_special_tokens(const Companions& files, const Path& folder,
                                      const Tokenizer& tokenizer) {
  check_tokenizer_config(HfObject(files, folder, hf_tokenizer_config_file), tokenizer);
  const TextFrame& frame = tokenizer.frame();
  if (!frame.understood || !frame.after.empty() ||
      (!frame.before.empty() && !tokenizer.start_token())) {
    throw InputError(
        "{}: its post_processor is not supported; triax puts at most one of the tokens before a "
        "text, and none after it",
        (folder / "tokenizer.json").string());
  }
  return find_hf_special_tokens(files, folder, tokenizer);
}

SpecialTokens find_hf_special_tokens(const Companions& files, const Path& folder,
                                     const Tokenizer& tokenizer) {
  const HfObject generation(files, folder, hf_generation_file);
  SpecialTokens special{
      .start = tokenizer.start_token(),
      .end_of_document =
          find_named_token(tokenizer_settings(files, folder)["eos_token"], tokenizer),
      .stops = token_ids_of(
          generation.has("eos_token_id") ? generation : HfObject(files, folder, hf_config_file),
          "eos_token_id", tokenizer.usable_ids())};
  if (!special.end_of_document && !special.stops.empty()) {
    special.end_of_document = special.stops.front();
  }
  return special;
}

std::optional<TemplateSource> find_chat_template(const Companions& files, const Path& folder,
                                                 const std::string& settings_file) {
  if (const auto file = files.find(hf_chat_template_file); file != files.end()) {
    return TemplateSource{file->second, folder / file->first};
  }
  const HfObject settings(files, folder, settings_file);
  if (!settings.has("chat_template")) return std::nullopt;
  Json found = settings["chat_template"];
  for (const Json& named : found.is_array() ? Json(found) : Json()) {
    if (named.is_object() && named.value("name", Json()) == "default")
      found = named.value("template", Json());
  }
  if (!found.is_string())
    settings.refuse("chat_template", "is not text, nor a list with a default");
  return TemplateSource{found.get<std::string>(),
                        (folder / settings_file).string() + ": chat_template"};
}

std::map<std::string, std::string> named_tokens(const StoredTokenizer& stored) {
  Json settings = tokenizer_settings(stored.companions, stored.folder);
  name_missing_tokens(stored, settings);
  std::map<std::string, std::string> tokens;
  for (const auto& [key, token] : settings.items()) {
    if (key.ends_with("_token") && text_of_token(token).is_string())
      tokens[key] = text_of_token(token);
  }
  return tokens;
}

Companions format_hf_settings(const StoredModel& model, DType dtype) {
  Json config = format_hf_config(model.config);
  config["torch_dtype"] = dtype == DType::bf16 ? "bfloat16" : "float32";
  // The oldest version that reads all of these keys. Without one, transformers mistakes a large
  // tokenizer for a faulty one of Mistral's, and warns.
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

  TextFrame frame;
  if (model.special.start) frame.before = {*model.special.start};
  const auto text_of = [](const Json& json) { return to_python_json(json.dump(2)) + "\n"; };
  Companions files = {{hf_config_file, text_of(config)},
                      {hf_generation_file, text_of(generation)},
                      {hf_tokenizer_config_file, text_of(format_tokenizer_config(model))},
                      {"tokenizer.json", model.tokenizer.to_json(frame)}};
  for (const auto& [name, bytes] : model.companions) {
    if (name.ends_with(".jinja")) files[name] = bytes;
  }
  return files;
}

}  // namespace triax::model
