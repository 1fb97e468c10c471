// triax tokenize: documents to Megatron's token files.
#include <fmt/core.h>

#include <memory>
#include <optional>

#include "app/cli/output.h"
#include "app/cli/tokenize_shared.h"
#include "base/error.h"
#include "base/format.h"
#include "corpus/tokens/token_file.h"
#include "model/load/find_model.h"
#include "model/load/model_files.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::app {
namespace {

struct TokenizeFlags {
  CorpusFlags corpus;
  std::string tokenizer;
  std::string output;
  std::optional<std::string> eod_token;
};

class EncodingWorker : public corpus::DocumentWorker {
 public:
  EncodingWorker(const model::Tokenizer& tokenizer, corpus::TokenFileWriter& writer)
      : encoder_(tokenizer), writer_(writer) {}

  void add(std::string_view text, bool ends_document) override {
    encoder_.encode(text, ids_);
    if (ends_document) document_ends_.push_back(ids_.size());
  }

  void deliver() override {
    stop_if_interrupted();
    const std::span<const int32_t> ids = ids_;
    size_t begin = 0;
    for (const size_t end : document_ends_) {
      writer_.append(ids.subspan(begin, end - begin));
      writer_.end_document();
      begin = end;
    }
    writer_.append(ids.subspan(begin));
    ids_.clear();
    document_ends_.clear();
  }

 private:
  model::Encoder encoder_;
  corpus::TokenFileWriter& writer_;
  std::vector<int32_t> ids_;
  std::vector<size_t> document_ends_;  // in ids_
};

int32_t choose_end_of_document(const TokenizeFlags& flags, const model::Tokenizer& tokenizer) {
  if (flags.eod_token) {
    if (const auto id = tokenizer.find_token(*flags.eod_token)) return *id;
    throw InputError("--eod-token: \"{}\" is not one token of {}; name one that it has",
                     *flags.eod_token, flags.tokenizer);
  }
  if (const auto id = tokenizer.end_of_document()) return *id;
  throw InputError("{}: has no <|endoftext|>; name the token that ends documents with --eod-token",
                   flags.tokenizer);
}

void refuse_replacing_tokenizer(const TokenizeFlags& flags, const Path& description) {
  const Path tokenizer = expand_home(flags.tokenizer);
  std::error_code ignored;
  if (equivalent(description, tokenizer, ignored) ||
      equivalent(description, tokenizer / "tokenizer.json", ignored)) {
    throw InputError("{}: is the tokenizer's file; choose another --output", description.string());
  }
}

int run_tokenize(const TokenizeFlags& flags) {
  const Path prefix = expand_home(flags.output);
  refuse_replacing_tokenizer(flags, corpus::token_path(prefix, ".json"));
  const std::vector<Path> outputs = {corpus::token_path(prefix, ".bin"),
                                     corpus::token_path(prefix, ".idx"),
                                     corpus::token_path(prefix, ".json")};
  const corpus::InputFiles inputs = plan_corpus(flags.corpus, outputs);
  const model::Tokenizer tokenizer =
      model::find_tokenizer(model::find_model(flags.tokenizer, {}, model::ModelFiles::tokenizer));
  const int32_t end_of_document = choose_end_of_document(flags, tokenizer);

  catch_interruptions();
  const OutputFolder folder(prefix.parent_path());
  corpus::TokenFileWriter writer(prefix, tokenizer.vocab_size(), tokenizer.hash(), end_of_document);
  std::vector<EncodingWorker> workers;
  workers.reserve(flags.corpus.threads);
  for (int64_t i = 0; i < flags.corpus.threads; ++i) workers.emplace_back(tokenizer, writer);
  const corpus::ReadCounts counts = read_corpus(
      flags.corpus, inputs, [&](std::string_view text) { return tokenizer.last_safe_cut(text); },
      addresses_of(workers), "tokenizing");
  check_outputs(outputs, flags.corpus.overwrite, inputs.files);
  writer.commit();

  fmt::print("{}: {} tokens in {}, from {} of text\n", corpus::token_path(prefix, ".bin").string(),
             format_count(writer.tokens()), describe_documents(writer.documents()),
             format_bytes(counts.text_bytes));
  return 0;
}

}  // namespace

Command tokenize_command() {
  const auto flags = std::make_shared<TokenizeFlags>();
  return {
      .name = "tokenize",
      .summary = "Turn text into token files for training",
      .example = "triax tokenize corpus/ --tokenizer tokenizer --output tokens/web",
      .arguments = with_corpus_arguments(
          flags->corpus,
          {{"--tokenizer", &flags->tokenizer,
            "A tokenizer.json, a folder with one or a vocabulary and merges, a model or a Hub name",
            true},
           {"--output", &flags->output, "PREFIX of PREFIX.bin, PREFIX.idx and PREFIX.json", true},
           {"--eod-token", &flags->eod_token,
            "The token after each document (default: <|endoftext|> or its like)"}}),
      .run = [flags] { return run_tokenize(*flags); }};
}

}  // namespace triax::app
