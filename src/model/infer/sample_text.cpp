#include "model/infer/sample_text.h"

#include <algorithm>
#include <limits>

#include "base/random.h"

namespace triax::model {

TokenDrawer::TokenDrawer(const Tokenizer& tokenizer, int64_t vocab) {
  for (int32_t id = 0; id < vocab; ++id) {
    if (tokenizer.token_bytes(id).empty()) unused_ids_.push_back(id);
  }
}

int32_t TokenDrawer::draw(std::span<float> logits, std::span<const int32_t> history,
                          const GenerateOptions& options, int64_t sample, int64_t step) const {
  for (const int32_t id : unused_ids_) logits[id] = -std::numeric_limits<float>::infinity();
  penalize_repetition(logits, history, options.sampling.repetition_penalty);
  const uint64_t first = derive_key(options.seed, "sampling");
  const uint64_t key = sample == 0 ? first : random_bits(derive_key(first, "more"), sample);
  return sample_token(logits, options.sampling, random_uniform(key, step));
}

SampleText::SampleText(const Tokenizer& tokenizer, std::span<const int32_t> stop_tokens,
                       std::span<const int32_t> prompt, const GenerateOptions& options)
    : tokenizer_(tokenizer),
      stop_tokens_(stop_tokens),
      max_tokens_(options.max_tokens),
      opens_text_(options.opens_text || (prompt.size() == 1 && tokenizer.is_special(prompt[0]))),
      filter_(options.stop_strings) {}

std::string SampleText::add(int32_t token) {
  const bool ends_document = std::ranges::count(stop_tokens_, token) > 0;
  std::string text;
  if (!ends_document) {
    const bool is_opening = opens_text_ && result_.tokens.empty();
    result_.tokens.push_back(token);
    text =
        filter_.push(is_opening ? tokenizer_.opening_bytes(token) : tokenizer_.token_bytes(token));
  }
  ended_ = ends_document || filter_.stopped() || std::ssize(result_.tokens) == max_tokens_;
  if (ended_) text += filter_.finish();
  if (ends_document) result_.ending = Continuation::Ending::end_of_document;
  if (filter_.stopped()) result_.ending = Continuation::Ending::stop_string;
  result_.text += text;
  return text;
}

}  // namespace triax::model
