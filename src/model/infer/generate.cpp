#include "model/infer/generate.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "model/infer/decoder.h"
#include "model/infer/sample_text.h"
#include "runtime/comm/host.h"

namespace triax::model {
namespace {

// Past this many sequences, products are no faster. Long ones come fewer at a time.
constexpr int64_t most_sequences = 96;
constexpr int64_t most_cached_tokens = 8192;

// How the samples are batched. In each round, every data rank makes `sequences` of them.
struct Batching {
  Batching(const Generation& job, const ForwardPass& pass) {
    const int64_t positions = pass.context.model.max_positions;
    const int64_t remaining = positions - std::ssize(job.prompt);
    ensure(!job.prompt.empty() && remaining >= 0, "a prompt is not empty, and fits the model");
    overflows = job.options.max_tokens - 1 > remaining;  // the last token is never fed
    capacity = overflows ? positions : std::ssize(job.prompt) + job.options.max_tokens - 1;
    const int64_t per_rank = ceil_div(job.options.samples, pass.mesh.layout.data);
    const int64_t rounds =
        ceil_div(per_rank, std::clamp<int64_t>(most_cached_tokens / capacity, 1, most_sequences));
    sequences = ceil_div(per_rank, rounds);
  }

  int64_t kept_on_overflow() const { return ceil_div(capacity, 2); }

  bool overflows;
  int64_t capacity;
  int64_t sequences;
};

// Generates a round of samples. Each data rank computes its own, and tracks every rank's tokens.
class SampleGenerator {
 public:
  SampleGenerator(const Generation& job, const ForwardPass& pass, const Batching& batching)
      : job_(job),
        pass_(pass),
        batching_(batching),
        first_own_(pass.mesh.coordinate.data * batching.sequences),
        decoder_(pass, batching.sequences, batching.capacity),
        drawer_(job.tokenizer, pass.context.model.vocab) {}

  // `show` gets the first sample's text.
  std::vector<SampleText> make(Range samples, const ShowText& show) {
    std::vector<SampleText> sequences(
        samples.size(), SampleText(job_.tokenizer, job_.stop_tokens, job_.prompt, job_.options));
    const Range range =
        intersect({first_own_, first_own_ + batching_.sequences}, {0, samples.size()});
    const std::span<const SampleText> own =
        range.empty() ? std::span<SampleText>()
                      : std::span(sequences).subspan(range.begin, range.size());
    std::vector histories(batching_.sequences, std::vector(job_.prompt.begin(), job_.prompt.end()));
    for (int64_t step = 0; !std::ranges::all_of(sequences, &SampleText::ended); ++step) {
      // Spare sequences, and those that have ended, go on with id 0.
      std::vector<double> tokens(batching_.sequences);
      if (!std::ranges::all_of(own, &SampleText::ended)) {
        step == 0 ? decoder_.start(job_.prompt) : feed_latest(histories);
        tokens = draw(samples.begin + first_own_, step, own, histories);
      }
      for (size_t i = 0; i < tokens.size(); ++i) {
        histories[i].push_back(static_cast<int32_t>(tokens[i]));
      }
      tokens = runtime::concatenate_over(pass_.mesh.group(runtime::Axis::data), tokens);
      for (size_t i = 0; i < sequences.size(); ++i) {
        if (sequences[i].ended()) continue;
        const std::string text = sequences[i].add(static_cast<int32_t>(tokens[i]));
        if (i == 0 && show) show(text);
      }
    }
    return sequences;
  }

 private:
  // The last stage draws each sequence's next token, and tells the others.
  std::vector<double> draw(int64_t first_sample, int64_t step,
                           std::span<const SampleText> sequences,
                           const std::vector<std::vector<int32_t>>& histories) {
    std::vector<float> logits = decoder_.logits();
    const int64_t vocab = pass_.context.model.vocab;
    std::vector<double> tokens(std::ssize(logits) / vocab);
    for (size_t i = 0; i < std::min(tokens.size(), sequences.size()); ++i) {
      if (sequences[i].ended()) continue;
      const std::span<float> row(&logits[i * vocab], vocab);
      tokens[i] = drawer_.draw(row, histories[i], job_.options,
                               first_sample + static_cast<int64_t>(i), step);
    }
    return runtime::concatenate_over(pass_.mesh.group(runtime::Axis::pipeline), tokens);
  }

  void feed_latest(const std::vector<std::vector<int32_t>>& histories) {
    int64_t unseen = 1;
    if (decoder_.free_positions() == 0) {
      decoder_.clear();
      unseen = batching_.kept_on_overflow();
    } else if (decoder_.becomes_long()) {
      unseen += decoder_.filled_positions();
      decoder_.clear();
    }
    std::vector<int32_t> tokens;
    for (const std::vector<int32_t>& history : histories) {
      tokens.insert(tokens.end(), history.end() - unseen, history.end());
    }
    decoder_.feed(tokens);
  }

  const Generation& job_;
  const ForwardPass& pass_;
  Batching batching_;
  int64_t first_own_;  // within a round
  Decoder decoder_;
  TokenDrawer drawer_;
};

}  // namespace

std::vector<int32_t> encode_prompt(std::string_view text, const StoredModel& model,
                                   bool reads_special_tokens) {
  std::vector<int32_t> ids = model.tokenizer.encode(
      text, reads_special_tokens ? SpecialText::becomes_token : SpecialText::stays_text);
  const SpecialTokens& special = model.special;
  if (special.start && (ids.empty() || ids.front() != special.start)) {
    ids.insert(ids.begin(), *special.start);
  }
  if (ids.empty() && special.end_of_document) ids = {*special.end_of_document};
  if (ids.empty()) throw InputError("the prompt is empty, and the tokenizer has no <|endoftext|>");
  return ids;
}

void Generation::dry_run(const ForwardPass& pass) const {
  const Batching batching(*this, pass);
  Decoder decoder(pass, batching.sequences, batching.capacity);
  decoder.start(prompt);
  const auto feed_afresh = [&](int64_t tokens) {
    decoder.clear();
    decoder.feed(std::vector<int32_t>(batching.sequences * tokens));
  };
  feed_afresh(1);
  if (batching.overflows) feed_afresh(batching.kept_on_overflow());
  const ModelConfig& model = pass.context.model;
  if (!model.is_long(batching.capacity)) return;
  feed_afresh(model.block.attention.rotary->scaling->original_positions + 1);
}

std::vector<Continuation> Generation::run(const ForwardPass& pass, const ShowText& show) const {
  const Batching batching(*this, pass);
  const int64_t round = batching.sequences * pass.mesh.layout.data;
  SampleGenerator generator(*this, pass, batching);
  std::vector<Continuation> continuations;
  for (int64_t first = 0; first < options.samples; first += round) {
    const bool shows = first == 0 && pass.mesh.world.rank() == 0;
    const Range samples{first, std::min(options.samples, first + round)};
    for (const SampleText& sequence : generator.make(samples, shows ? show : nullptr)) {
      continuations.push_back(sequence.result());
    }
  }
  return continuations;
}

}  // namespace triax::model
