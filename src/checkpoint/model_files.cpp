#include "checkpoint/model_files.h"

#include <fmt/core.h>

#include "base/config.h"
#include "checkpoint/folder.h"

namespace triax {
namespace {

constexpr const char* model_file = "model.toml";
constexpr const char* tokenizer_file = "tokenizer.json";

}  // namespace

std::map<std::string, std::string> model_files(const ModelConfig& model,
                                               const Tokenizer& tokenizer) {
  const std::string shape = fmt::format(
      "family = \"gpt2\"\nlayers = {}\nhidden = {}\nheads = {}\nmlp_hidden = {}\nvocab = {}\n"
      "max_positions = {}\ntie_embeddings = {}\nnorm_eps = {}\n",
      model.layers, model.hidden, model.heads, model.mlp_hidden, model.vocab, model.max_positions,
      model.tie_embeddings, model.norm_eps);
  return {{model_file, shape}, {tokenizer_file, tokenizer.to_json()}};
}

ModelConfig read_model_config(const Checkpoint& checkpoint) {
  const Config file = Config::parse(checkpoint.file(model_file), checkpoint.folder() / model_file);
  file["family"].choice({"gpt2"});
  return {.layers = file["layers"].integer(1),
          .hidden = file["hidden"].integer(1),
          .heads = file["heads"].integer(1),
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

Tokenizer find_tokenizer(const Path& path) {
  std::error_code ignored;
  const bool is_model =
      is_directory(checkpoints_folder(path), ignored) || exists(path / model_file, ignored);
  return is_model ? read_tokenizer(Checkpoint::open(find_checkpoint(path))) : Tokenizer::load(path);
}

}  // namespace triax
