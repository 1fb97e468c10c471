// triax tokenize: documents to Megatron's token files.
#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "app/cli/output.h"
#include "app/cli/tokenize_chat.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/format.h"
#include "base/progress.h"
#include "corpus/tokens/token_file.h"
#include "model/load/open_model.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::app {
namespace {

struct TokenizeFlags {
  CorpusFlags corpus;
  std::string tokenizer;
  std::string output;
  std::optional<std::string> eod_token;
  bool special_tokens = false;
  bool no_special_tokens = false;
  std::optional<std::string> chat_template;
};

// The documents whose text spells special tokens.
struct SpecialTextCount {
  void add(std::optional<model::TokenMatch> token, bool ends_document) {
    if (!first_token && token) first_token = token->id;
    in_open_document |= token.has_value();
    if (ends_document && std::exchange(in_open_document, false)) ++documents;
  }

  int64_t documents = 0;
  std::optional<int32_t> first_token;
  bool in_open_document = false;
};

class EncodingWorker : public corpus::DocumentWorker {
 public:
  EncodingWorker(const TokenizeFlags& flags, const model::Tokenizer& tokenizer,
                 corpus::TokenFileWriter& writer, SpecialTextCount& special)
      : tokenizer_(tokenizer),
        encoder_(tokenizer, flags.special_tokens ? model::SpecialText::becomes_token
                                                 : model::SpecialText::stays_text),
        counts_special_(!flags.special_tokens && !flags.no_special_tokens),
        writer_(writer),
        special_(special) {}

  void add(std::string_view text, corpus::TextPart part) override {
    encoder_.encode(text, ids_, part.continues);
    parts_.push_back({ids_.size(), part.ends_document,
                      counts_special_ ? tokenizer_.find_special(text) : std::nullopt});
  }

  void check_line(std::string_view line) override {
    std::vector<int32_t> ids;
    encoder_.encode(line, ids);
  }

  void deliver() override {
    stop_if_interrupted();
    size_t begin = 0;
    for (const Part& part : parts_) {
      writer_.append(std::span(ids_).subspan(begin, part.end - begin));
      if (part.ends_document) writer_.end_document();
      special_.add(part.special_token, part.ends_document);
      begin = part.end;
    }
    ids_.clear();
    parts_.clear();
  }

 private:
  struct Part {
    size_t end;  // in ids_
    bool ends_document;
    std::optional<model::TokenMatch> special_token;
  };

  const model::Tokenizer& tokenizer_;
  model::Encoder encoder_;
  bool counts_special_;
  corpus::TokenFileWriter& writer_;
  SpecialTextCount& special_;
  std::vector<int32_t> ids_;
  std::vector<Part> parts_;
};

// A few documents may merely mention a special token. If most have one, it is probably markup.
void check_special_text(const TokenizeFlags& flags, const model::Tokenizer& tokenizer,
                        const SpecialTextCount& special, int64_t documents) {
  if (!special.first_token) return;
  const std::string finding = fmt::format(
      "special tokens such as {} are in {} of {}", tokenizer.token_bytes(*special.first_token),
      format_count(special.documents), describe_documents(documents));
  if (2 * special.documents <= documents) {
    note(finding + ", and stay text; --special-tokens reads them as tokens");
    return;
  }
  throw InputError(
      "{}: {}; pass --special-tokens to read them as tokens, as chat data needs, or "
      "--no-special-tokens to keep them as text. If they separate documents, name the line with "
      "--separator",
      flags.corpus.describe_inputs(), finding);
}

int32_t choose_end_of_document(const TokenizeFlags& flags, const model::StoredTokenizer& stored) {
  if (flags.eod_token) {
    if (const auto id = stored.tokenizer.find_token(*flags.eod_token)) return *id;
    throw InputError("--eod-token: \"{}\" is not one token of {}; name one that it has",
                     *flags.eod_token, flags.tokenizer);
  }
  if (const auto id = stored.special.end_of_document) return *id;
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

// Earlier releases kept no journal. Killed between their renames, they left a partial index and no
// partial .bin.
bool lacks_only_last_rename(const Path& prefix) {
  const Path index = corpus::token_path(prefix, ".idx");
  std::error_code ignored;
  return !exists(index, ignored) &&
         find_partials(index).size() > find_partials(corpus::token_path(prefix, ".bin")).size();
}

void check_tokenize_flags(const TokenizeFlags& flags) {
  if (flags.special_tokens && flags.no_special_tokens) {
    throw InputError("--special-tokens and --no-special-tokens are both set; keep one");
  }
  const corpus::ReadOptions& reading = flags.corpus.reading;
  if (flags.chat_template && !reading.conversations)
    throw InputError("--chat-template needs --chat");
  if (reading.conversations &&
      (flags.special_tokens || reading.separator || reading.text_field != "text")) {
    throw InputError("--special-tokens, --separator and --text-field do not apply with --chat");
  }
}

int run_tokenize(TokenizeFlags flags) {
  check_tokenize_flags(flags);
  const bool is_chat = flags.corpus.reading.conversations;
  const Path prefix = expand_home(flags.output);
  flags.corpus.overwrite |= lacks_only_last_rename(prefix);
  refuse_replacing_tokenizer(flags, corpus::token_path(prefix, ".json"));
  std::vector<Path> outputs = {corpus::token_path(prefix, ".bin"),
                               corpus::token_path(prefix, ".idx"),
                               corpus::token_path(prefix, ".json")};
  if (is_chat) outputs.push_back(corpus::token_path(prefix, ".mask"));
  const corpus::InputFiles inputs = plan_corpus(flags.corpus, outputs);
  const model::StoredTokenizer stored = model::open_tokenizer(
      model::find_model(flags.tokenizer, {},
                        is_chat ? model::ModelFiles::chat_template : model::ModelFiles::tokenizer));
  const model::Tokenizer& tokenizer = stored.tokenizer;
  const corpus::TokenFileInfo info{.tokenizer_hash = tokenizer.hash(),
                                   .vocab_size = tokenizer.vocab_size(),
                                   .end_of_document = choose_end_of_document(flags, stored),
                                   .start_of_document = stored.special.start};
  const Publication::Check check = output_check(outputs, flags.corpus.overwrite, inputs.files);

  catch_interruptions();
  if (is_chat) {
    tokenize_conversations(
        {flags.corpus, inputs, stored, flags.chat_template, prefix, info, check});
    return 0;
  }
  corpus::TokenFileWriter writer(prefix, info, check);
  SpecialTextCount special;
  std::vector<EncodingWorker> workers;
  workers.reserve(flags.corpus.threads);
  for (int64_t i = 0; i < flags.corpus.threads; ++i) {
    workers.emplace_back(flags, tokenizer, writer, special);
  }
  const corpus::ReadCounts counts =
      read_corpus(flags.corpus, inputs, tokenizer, addresses_of(workers), "tokenizing");
  check_special_text(flags, tokenizer, special, counts.documents);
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
      .summary = "Turn text or conversations into token files for training",
      .example = "triax tokenize corpus/ --tokenizer tokenizer --output tokens/web",
      .arguments = with_corpus_arguments(
          flags->corpus,
          {{"--tokenizer", &flags->tokenizer,
            "A tokenizer.json, a folder with one or a vocabulary and merges, a model or a Hub name",
            true},
           {"--output", &flags->output, "PREFIX of PREFIX.bin, PREFIX.idx and PREFIX.json", true},
           {"--chat", &flags->corpus.reading.conversations,
            "Read conversations, and mark the assistant's tokens in PREFIX.mask"},
           {"--chat-template", &flags->chat_template,
            "A Jinja file, or a model whose template to use (default: the tokenizer's)"},
           {"--eod-token", &flags->eod_token,
            "The token after each document (default: the model's own, or <|endoftext|>)"},
           {"--special-tokens", &flags->special_tokens,
            "Read the likes of <|im_start|> in the text as tokens"},
           {"--no-special-tokens", &flags->no_special_tokens,
            "Keep them as text, even if most documents have them"}}),
      .run = [flags] { return run_tokenize(*flags); }};
}

}  // namespace triax::app
