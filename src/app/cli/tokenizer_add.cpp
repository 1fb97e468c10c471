// triax tokenizer add: copies a tokenizer, with more tokens.
#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "model/load/open_model.h"

namespace triax::app {
namespace {

struct TokenizerAddFlags {
  std::string tokenizer;
  std::vector<std::string> ordinary;
  std::vector<std::string> special;
  Path output;
  bool overwrite = false;
};

// Keeps the token that ends documents, which tokenizer.json cannot name.
std::string settings_of(const model::StoredTokenizer& stored) {
  nlohmann::json settings = {{"tokenizer_class", "PreTrainedTokenizerFast"}};
  const std::optional<int32_t> end = stored.special.end_of_document;
  if (end) settings["eos_token"] = stored.tokenizer.token_bytes(*end);
  return settings.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

int run_tokenizer_add(const TokenizerAddFlags& flags) {
  if (flags.ordinary.empty() && flags.special.empty()) {
    throw InputError("name the new tokens with --token or --special");
  }
  const Path source = model::find_model(flags.tokenizer, {}, model::ModelFiles::tokenizer);
  const model::StoredTokenizer stored = model::open_tokenizer(source);
  model::Tokenizer tokenizer = stored.tokenizer;
  for (const std::string& text : flags.special) tokenizer = tokenizer.with_token(text, true);
  for (const std::string& text : flags.ordinary) tokenizer = tokenizer.with_token(text, false);

  model::TextFrame frame;
  if (stored.special.start) frame.before = {*stored.special.start};
  const std::vector<Path> outputs = {flags.output / "tokenizer.json",
                                     flags.output / "tokenizer_config.json"};
  const std::vector<Path> inputs = {source, source / "tokenizer.json"};
  write_outputs(*claim_outputs(outputs, flags.overwrite, inputs), outputs,
                {tokenizer.to_json(frame), settings_of(stored)});
  fmt::print("{}: the new tokens have the ids {} to {}\n", outputs[0].string(),
             stored.tokenizer.vocab_size(), tokenizer.vocab_size() - 1);
  return 0;
}

}  // namespace

Command tokenizer_add_command() {
  const auto flags = std::make_shared<TokenizerAddFlags>();
  return {
      .name = "tokenizer add",
      .summary = "Copy a tokenizer, with more tokens",
      .example =
          "triax tokenizer add openai-community/gpt2 --special '<|tool|>' --output tokenizer",
      .arguments = {{"TOKENIZER", &flags->tokenizer, "A tokenizer, a model or a Hub name", true},
                    {"--token", &flags->ordinary,
                     "A token that is found in any text; may be repeated"},
                    {"--special", &flags->special, "A control token; may be repeated"},
                    {"--output", &flags->output, "The folder for the new tokenizer", true},
                    {"--overwrite", &flags->overwrite, "Replace existing output"}},
      .run = [flags] { return run_tokenizer_add(*flags); }};
}

}  // namespace triax::app
