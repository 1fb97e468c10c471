// triax tokenizer train: documents to a tokenizer.json.
#include <memory>
#include <utility>

#include "app/cli/corpus_flags.h"
#include "app/cli/output.h"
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
      read_corpus(flags.corpus, inputs, untrained, addresses_of(workers), "counting words");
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
