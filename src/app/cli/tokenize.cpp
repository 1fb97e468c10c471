// triax tokenizer train: documents to a tokenizer.json.
// triax tokenize: documents to Megatron's token files.
#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/progress.h"
#include "corpus/records/documents.h"
#include "corpus/tokens/token_file.h"
#include "model/load/open_model.h"
#include "model/tokenizer/bpe_trainer.h"
#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/vocabulary.h"

namespace triax::app {
namespace {

constexpr int64_t max_reading_threads = 1024;

struct CorpusFlags {
  std::vector<std::string> inputs;
  corpus::ReadOptions reading;
  int64_t threads = usable_cores();
  bool overwrite = false;
};

// INPUT, then the command's own arguments, then the other flags.
std::vector<Argument> with_corpus_arguments(CorpusFlags& flags, const std::vector<Argument>& own) {
  std::vector<Argument> arguments = {
      {"INPUT", &flags.inputs, "Files, globs or folders of JSON Lines or text, also .gz and .zst",
       true},
      {"--text-field", &flags.reading.text_field, "The JSON field with the text (default: text)"},
      {"--separator", &flags.reading.separator,
       "The line between documents in plain text (default: a file is one document)"},
      {"--skip-damaged", &flags.reading.skip_damaged, "Skip and count damaged input; do not stop"},
      {"--threads", &flags.threads, "Threads to use (default: all cores)"},
      {"--overwrite", &flags.overwrite, "Replace existing output"}};
  arguments.insert(arguments.begin() + 1, own.begin(), own.end());
  return arguments;
}

// Checks the flags and finds the files. Refuses to go on if one of `outputs` is an input, or exists
// without --overwrite.
corpus::InputFiles plan_corpus(const CorpusFlags& flags, const std::vector<Path>& outputs) {
  if (flags.threads < 1 || flags.threads > max_reading_threads) {
    throw InputError("--threads is {}; use 1 to {}", flags.threads, max_reading_threads);
  }
  if (flags.reading.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
    throw InputError("--separator is one line, without a line break; use \"\" for blank lines");
  }
  corpus::InputFiles inputs = corpus::find_input_files(flags.inputs);
  check_outputs(outputs, flags.overwrite, inputs.files);
  return inputs;
}

// Runs the workers over the documents and says what was left out. Refuses input without any text.
template <typename Worker>
corpus::ReadCounts read_corpus(const CorpusFlags& flags, const corpus::InputFiles& inputs,
                               const model::Tokenizer& tokenizer, std::vector<Worker>& workers,
                               const std::string& label) {
  std::vector<corpus::DocumentWorker*> addresses;
  addresses.reserve(workers.size());
  for (Worker& worker : workers) addresses.push_back(&worker);
  const auto find_cut = [&](std::string_view text) { return tokenizer.last_safe_cut(text); };
  if (!inputs.skipped.empty()) note("skipped files: " + corpus::describe_skipped(inputs.skipped));
  const corpus::ReadCounts counts =
      corpus::read_documents(inputs, flags.reading, find_cut, addresses, label);
  if (counts.empty > 0) note("skipped empty documents: " + format_count(counts.empty));
  if (counts.damaged > 0) note("skipped damaged parts: " + format_count(counts.damaged));
  if (counts.documents == 0) {
    throw InputError("{}{}: no document has any text; nothing was written", flags.inputs[0],
                     flags.inputs.size() > 1 ? " and the other inputs" : "");
  }
  return counts;
}

std::string describe_documents(int64_t count) {
  return format_count(count) + (count == 1 ? " document" : " documents");
}

struct TokenizerTrainFlags {
  CorpusFlags corpus;
  int64_t vocab_size = 0;
  std::string output;
};

struct WordCountingWorker : corpus::DocumentWorker {
  void add(std::string_view text, corpus::TextPart /*part*/) override { words.add_text(text); }
  void deliver() override {}

  model::WordCounts words;
};

int run_tokenizer_train(const TokenizerTrainFlags& flags) {
  if (flags.vocab_size < model::min_trained_vocab_size ||
      flags.vocab_size > model::max_vocab_size) {
    throw InputError("--vocab-size is {}; use {} (every byte and <|endoftext|>) to {}",
                     flags.vocab_size, model::min_trained_vocab_size,
                     format_count(model::max_vocab_size));
  }
  const Path output = expand_home(flags.output) / "tokenizer.json";
  const corpus::InputFiles inputs = plan_corpus(flags.corpus, {output});
  const auto publication = claim_outputs({output}, flags.corpus.overwrite, inputs.files);

  std::vector<WordCountingWorker> workers(flags.corpus.threads);
  // Any tokenizer of ours splits words as the new one will.
  const model::Tokenizer untrained = model::train_bpe({}, model::min_trained_vocab_size);
  const corpus::ReadCounts counts =
      read_corpus(flags.corpus, inputs, untrained, workers, "counting words");
  model::WordCounts words;
  for (WordCountingWorker& worker : workers) words.absorb(std::move(worker.words));

  const model::Tokenizer tokenizer = model::train_bpe(words, flags.vocab_size);
  write_outputs(*publication, {output}, {tokenizer.to_json()});
  if (tokenizer.vocab_size() < flags.vocab_size) {
    note(fmt::format(
        "the vocabulary has only {} of the {} tokens asked for, because every word of the input "
        "is already one token; give more text for a larger one",
        format_count(tokenizer.vocab_size()), format_count(flags.vocab_size)));
  }
  fmt::print("{}: {} tokens, learned from {} ({})\n", output.string(),
             format_count(tokenizer.vocab_size()), describe_documents(counts.documents),
             format_bytes(counts.text_bytes));
  return 0;
}

struct TokenizeFlags {
  CorpusFlags corpus;
  std::string tokenizer;
  std::string output;
  std::optional<std::string> eod_token;
  bool special_tokens = false;
  bool no_special_tokens = false;
};

// The documents whose text spells special tokens.
struct SpecialTextCount {
  void add(std::optional<int32_t> token, bool ends_document) {
    if (!first_token) first_token = token;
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
    std::optional<int32_t> special_token;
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
      "{}{}: {}; pass --special-tokens to read them as tokens, as chat data needs, or "
      "--no-special-tokens to keep them as text. If they separate documents, name the line with "
      "--separator",
      flags.corpus.inputs[0], flags.corpus.inputs.size() > 1 ? " and the other inputs" : "",
      finding);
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

int run_tokenize(TokenizeFlags flags) {
  if (flags.special_tokens && flags.no_special_tokens) {
    throw InputError("--special-tokens and --no-special-tokens are both set; keep one");
  }
  const Path prefix = expand_home(flags.output);
  flags.corpus.overwrite |= lacks_only_last_rename(prefix);
  refuse_replacing_tokenizer(flags, corpus::token_path(prefix, ".json"));
  const std::vector<Path> outputs = {corpus::token_path(prefix, ".bin"),
                                     corpus::token_path(prefix, ".idx"),
                                     corpus::token_path(prefix, ".json")};
  const corpus::InputFiles inputs = plan_corpus(flags.corpus, outputs);
  const model::StoredTokenizer stored =
      model::open_tokenizer(model::find_model(flags.tokenizer, {}, model::ModelFiles::tokenizer));
  const model::Tokenizer& tokenizer = stored.tokenizer;
  const int32_t end_of_document = choose_end_of_document(flags, stored);

  catch_interruptions();
  corpus::TokenFileWriter writer(prefix, tokenizer.vocab_size(), tokenizer.hash(), end_of_document,
                                 stored.special.start,
                                 output_check(outputs, flags.corpus.overwrite, inputs.files));
  SpecialTextCount special;
  std::vector<EncodingWorker> workers;
  workers.reserve(flags.corpus.threads);
  for (int64_t i = 0; i < flags.corpus.threads; ++i) {
    workers.emplace_back(flags, tokenizer, writer, special);
  }
  const corpus::ReadCounts counts =
      read_corpus(flags.corpus, inputs, tokenizer, workers, "tokenizing");
  check_special_text(flags, tokenizer, special, counts.documents);
  writer.commit();

  fmt::print("{}: {} tokens in {}, from {} of text\n", corpus::token_path(prefix, ".bin").string(),
             format_count(writer.tokens()), describe_documents(writer.documents()),
             format_bytes(counts.text_bytes));
  return 0;
}

}  // namespace

Command tokenizer_train_command() {
  const auto flags = std::make_shared<TokenizerTrainFlags>();
  return {.name = "tokenizer train",
          .summary = "Learn a byte-level BPE tokenizer from text",
          .example = "triax tokenizer train corpus/ --vocab-size 8192 --output tokenizer",
          .arguments = with_corpus_arguments(
              flags->corpus, {{"--vocab-size", &flags->vocab_size,
                               "The number of tokens, with the 256 bytes and <|endoftext|>", true},
                              {"--output", &flags->output, "The folder for tokenizer.json", true}}),
          .run = [flags] { return run_tokenizer_train(*flags); }};
}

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
            "The token after each document (default: the model's own, or <|endoftext|>)"},
           {"--special-tokens", &flags->special_tokens,
            "Read the likes of <|im_start|> in the text as tokens"},
           {"--no-special-tokens", &flags->no_special_tokens,
            "Keep them as text, even if most documents have them"}}),
      .run = [flags] { return run_tokenize(*flags); }};
}

}  // namespace triax::app
