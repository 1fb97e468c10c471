#include "checkpoint/model_files.h"

#include <fmt/core.h>

#include "base/config.h"
#include "checkpoint/folder.h"

namespace triax {
namespace {

constexpr const char* model_file = "model.toml";
constexpr const char* tokenizer_file = "tokenizer.json";

Config parse_model_file(const Checkpoint& checkpoint) {
  return Config::parse(checkpoint.file(model_file), checkpoint.folder() / model_file);
}

}  // namespace

std::map<std::string, std::string> model_files(const ModelConfig& model, const Tokenizer& tokenizer,
                                               std::optional<int32_t> end_of_document) {
  std::string shape = fmt::format(
      "family = \"gpt2\"\nlayers = {}\nhidden = {}\nheads = {}\nmlp_hidden = {}\nvocab = {}\n"
      "max_positions = {}\ntie_embeddings = {}\nnorm_eps = {}\n",
      model.layers, model.hidden, model.heads, model.mlp_hidden, model.vocab, model.max_positions,
      model.tie_embeddings, model.norm_eps);
  if (end_of_document) shape += fmt::format("end_of_document = {}\n", *end_of_document);
  return {{model_file, shape}, {tokenizer_file, tokenizer.to_json()}};
}

ModelConfig read_model_config(const Checkpoint& checkpoint) {
  const Config file = parse_model_file(checkpoint);
  file["family"].choice({"gpt2"});
  return {.layers = file["layers"].integer(1),
          .hidden = file["hidden"].integer(1),
          .heads = file["heads"].integer(1),
          .kv_heads = file["heads"].integer(1),
          .mlp_hidden = file["mlp_hidden"].integer(1),
          .vocab = file["vocab"].integer(1),
          .max_positions = file["max_positions"].integer(1),
          .tie_embeddings = file["tie_embeddings"].boolean(),
          .norm_eps = file["norm_eps"].number(0)};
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

Tokenizer find_tokenizer(const Path& path) {
  std::error_code ignored;
  const bool is_model =
      is_directory(checkpoints_folder(path), ignored) || exists(path / model_file, ignored);
  return is_model ? read_tokenizer(Checkpoint::open(find_checkpoint(path))) : Tokenizer::load(path);
}

}  // namespace triax
