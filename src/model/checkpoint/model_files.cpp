#include "model/checkpoint/model_files.h"

#include <fmt/core.h>

#include "base/config.h"
#include "model/checkpoint/folder.h"

namespace triax::model {
namespace {

constexpr const char* model_file = "model.toml";
constexpr const char* tokenizer_file = "tokenizer.json";
// Keeps a checkpoint from passing for a Hugging Face folder.
constexpr std::string_view companion_prefix = "imported-";

Config parse_model_file(const Checkpoint& checkpoint) {
  return Config::parse(checkpoint.file(model_file), checkpoint.folder() / model_file);
}

}  // namespace

std::map<std::string, std::string> model_files(const ModelConfig& model, const Tokenizer& tokenizer,
                                               std::optional<int32_t> end_of_document,
                                               const Companions& companions) {
  std::string shape = fmt::format(
      "family = \"{}\"\nlayers = {}\nhidden = {}\nheads = {}\nmlp_hidden = {}\nvocab = {}\n"
      "max_positions = {}\ntie_embeddings = {}\nnorm_eps = {}\n",
      family_names[static_cast<size_t>(model.family)], model.layers, model.hidden, model.heads,
      model.mlp_hidden, model.vocab, model.max_positions, model.tie_embeddings, model.norm_eps);
  if (model.kv_heads != model.heads) shape += fmt::format("kv_heads = {}\n", model.kv_heads);
  if (model.rotates()) shape += fmt::format("rope_theta = {}\n", model.rope_theta);
  if (const auto& scaling = model.rope_scaling) {
    shape += fmt::format(
        "rope_scaling = {{ factor = {}, low_frequency = {}, high_frequency = {}, "
        "original_positions = {} }}\n",
        scaling->factor, scaling->low_frequency, scaling->high_frequency,
        scaling->original_positions);
  }
  if (end_of_document) shape += fmt::format("end_of_document = {}\n", *end_of_document);
  std::map<std::string, std::string> files = {{model_file, shape},
                                              {tokenizer_file, tokenizer.to_json()}};
  for (const auto& [name, bytes] : companions) files[std::string(companion_prefix) + name] = bytes;
  return files;
}

ModelConfig read_model_config(const Checkpoint& checkpoint) {
  const Config file = parse_model_file(checkpoint);
  ModelConfig model{.family = static_cast<Family>(file["family"].choice(family_names)),
                    .layers = file["layers"].integer(1),
                    .hidden = file["hidden"].integer(1),
                    .heads = file["heads"].integer(1),
                    .kv_heads = file[file["kv_heads"] ? "kv_heads" : "heads"].integer(1),
                    .mlp_hidden = file["mlp_hidden"].integer(1),
                    .vocab = file["vocab"].integer(1),
                    .max_positions = file["max_positions"].integer(1),
                    .tie_embeddings = file["tie_embeddings"].boolean(),
                    .norm_eps = file["norm_eps"].number(0)};
  if (model.rotates()) model.rope_theta = file["rope_theta"].number(0);
  if (const Config scaling = file["rope_scaling"]) {
    model.rope_scaling = {.factor = scaling["factor"].number(0),
                          .low_frequency = scaling["low_frequency"].number(0),
                          .high_frequency = scaling["high_frequency"].number(0),
                          .original_positions = scaling["original_positions"].integer(1)};
  }
  return model;
}

Tokenizer read_tokenizer(const Checkpoint& checkpoint) {
  checkpoint.file(tokenizer_file);  // verifies it
  return Tokenizer::load(checkpoint.folder() / tokenizer_file);
}

std::optional<int32_t> read_end_of_document(const Checkpoint& checkpoint) {
  const Config id = parse_model_file(checkpoint)["end_of_document"];
  if (!id) return std::nullopt;
  return static_cast<int32_t>(id.integer(0, read_model_config(checkpoint).vocab - 1));
}

Companions read_companions(const Checkpoint& checkpoint) {
  Companions companions;
  for (const SavedFile& saved : checkpoint.manifest().files) {
    if (!saved.name.starts_with(companion_prefix)) continue;
    companions[saved.name.substr(companion_prefix.size())] = checkpoint.file(saved.name);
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
