#include "model/load/model_files.h"

#include <algorithm>

#include "model/checkpoint/folder.h"
#include "model/hf/lora.h"

namespace triax::model {
namespace {

constexpr const char* model_file = "model.toml";
constexpr const char* tokenizer_file = "tokenizer.json";
// Keeps a checkpoint from passing for a Hugging Face folder.
constexpr std::string_view companion_prefix = "imported-";

struct ModelFile {
  ModelConfig shape;
  SpecialTokens special;
  std::optional<std::string> base_checksum;
  std::optional<std::string> base_name;
  std::optional<LoraKeys> lora;
};

void fields(FieldVisitor& visit, ModelFile& c) {
  fields(visit, c.shape);
  visit("start_of_document", c.special.start);
  visit("end_of_document", c.special.end_of_document);
  visit("end_of_turn", c.special.end_of_turn);
  visit("base_checksum", c.base_checksum);
  visit("base_name", c.base_name);
  visit("lora", c.lora);
}

ModelFile read_model_file(const Checkpoint& checkpoint) {
  const Config text = Config::parse(checkpoint.file(model_file), checkpoint.folder() / model_file);
  ModelFile file;
  text.allow_only(list_keys(fields_of(file)));  // a later release's option must not be ignored
  read_table(text, file, Reading::stored);
  if (file.special.start) text["start_of_document"].integer(0, file.shape.vocab - 1);
  if (file.special.end_of_document) text["end_of_document"].integer(0, file.shape.vocab - 1);
  if (file.special.end_of_turn) text["end_of_turn"].integer(0, file.shape.vocab - 1);
  if (file.lora) file.shape.lora = resolve_lora(text["lora"], *file.lora, file.shape);
  return file;
}

}  // namespace

std::map<std::string, std::string> model_files(const ModelConfig& model, const Tokenizer& tokenizer,
                                               const SpecialTokens& special,
                                               const Companions& companions,
                                               const BaseRecord& base) {
  ModelFile file{model, special};
  if (model.lora) {
    file.lora = keys_of(*model.lora);
    file.base_checksum = base.checksum;
    if (!base.name.empty()) file.base_name = base.name;
  }
  std::map<std::string, std::string> files = {
      {model_file, settings_toml(list_settings(fields_of(file)))},
      {tokenizer_file, tokenizer.to_json()}};
  for (const auto& [name, bytes] : companions) {
    std::string flat = std::string(companion_prefix) + name;
    std::ranges::replace(flat, '/', '-');  // a checkpoint has no subfolders
    files[flat] = bytes;
  }
  return files;
}

ModelConfig read_model_config(const Checkpoint& checkpoint) {
  return read_model_file(checkpoint).shape;
}

BaseRecord read_base_record(const Checkpoint& checkpoint) {
  const ModelFile file = read_model_file(checkpoint);
  return {file.base_checksum.value_or(""), file.base_name.value_or("")};
}

Tokenizer read_tokenizer(const Checkpoint& checkpoint) {
  checkpoint.file(tokenizer_file);  // verifies it
  return Tokenizer::load(checkpoint.folder() / tokenizer_file);
}

SpecialTokens read_document_tokens(const Checkpoint& checkpoint) {
  return read_model_file(checkpoint).special;
}

Companions read_companions(const Checkpoint& checkpoint) {
  Companions companions;
  for (const SavedFile& saved : checkpoint.manifest().files) {
    if (!saved.name.starts_with(companion_prefix)) continue;
    std::string name = saved.name.substr(companion_prefix.size());
    if (name.starts_with(hf_chat_templates_folder + "-"))
      name[hf_chat_templates_folder.size()] = '/';
    companions[name] = checkpoint.file(saved.name);
  }
  return companions;
}

bool is_triax_model(const Path& path) {
  std::error_code ignored;
  if (exists(path / model_file, ignored)) return true;
  // Other trainers leave a folder of this name beside their model.
  return is_directory(checkpoints_folder(path), ignored) &&
         (!exists(path / "config.json", ignored) || !list_steps(checkpoints_folder(path)).empty());
}

Tokenizer find_tokenizer(const Path& path) {
  return is_triax_model(path) ? read_tokenizer(Checkpoint::open(find_checkpoint(path)))
                              : Tokenizer::load(path);
}

}  // namespace triax::model
