// triax tokenizer train: documents to a tokenizer.json.
#include <fmt/core.h>

#include <memory>
#include <utility>

#include "app/cli/output.h"
#include "app/cli/tokenize_shared.h"
#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "model/tokenizer/bpe_trainer.h"
#include "model/tokenizer/vocabulary.h"

namespace triax::app {
namespace {

struct TokenizerTrainFlags {
  CorpusFlags corpus;
  int64_t vocab_size = 0;
  std::string output;
};

struct WordCountingWorker : corpus::DocumentWorker {
  void add(std::string_view text, bool /*ends_document*/) override { words.add_text(text); }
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
  const OutputFolder folder(output.parent_path());

  std::vector<WordCountingWorker> workers(flags.corpus.threads);
  // Any tokenizer of ours splits words as the new one will.
  const model::Tokenizer untrained = model::train_bpe({}, model::min_trained_vocab_size);
  const corpus::ReadCounts counts = read_corpus(
      flags.corpus, inputs, [&](std::string_view text) { return untrained.last_safe_cut(text); },
      addresses_of(workers), "counting words");
  model::WordCounts words;
  for (WordCountingWorker& worker : workers) words.absorb(std::move(worker.words));

  const model::Tokenizer tokenizer = model::train_bpe(words, flags.vocab_size);
  check_outputs({output}, flags.corpus.overwrite, inputs.files);
  write_file(output, tokenizer.to_json());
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

}  // namespace triax::app
