#include "infer/generate.h"

#include <limits>
#include <vector>

#include "base/random.h"

namespace triax {

void generate(Decoder& decoder, const Tokenizer& tokenizer, std::span<const int32_t> prompt,
              const GenerateOptions& options, const std::function<void(int32_t)>& emit) {
  decoder.clear();
  const int64_t half = ceil_div(decoder.room(), 2);
  const uint64_t key = derive_key(options.seed, "sampling");
  std::vector<int32_t> tokens(prompt.begin(), prompt.end());
  int64_t unseen = std::ssize(tokens);
  for (int64_t made = 0; made < options.max_tokens; ++made) {
    if (unseen > decoder.room()) {
      decoder.clear();
      unseen = half;
    }
    std::vector<float> logits = decoder.feed(std::span(tokens).last(unseen));
    // A model may have more rows than its tokenizer has tokens, and a tokenizer may have gaps.
    logits.resize(tokenizer.vocab_size());
    for (int32_t id = 0; id < std::ssize(logits); ++id) {
      if (tokenizer.token_bytes(id).empty()) logits[id] = -std::numeric_limits<float>::infinity();
    }
    const int32_t token = sample_token(logits, options.sampling, random_uniform(key, made));
    if (token == options.end_of_document) return;
    emit(token);
    tokens.push_back(token);
    unseen = 1;
  }
}

}  // namespace triax
