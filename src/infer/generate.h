// Continues a prompt, one sampled token at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "infer/decoder.h"
#include "infer/sampling.h"
#include "text/tokenizer.h"

namespace triax {

struct GenerateOptions {
  int64_t max_tokens = 100;
  Sampling sampling;
  uint64_t seed = 1234;
  std::optional<int32_t> end_of_document;
};

// Calls `emit` with each new token, on every rank, until the end of the document or `max_tokens`.
// The prompt has at least one token. When the decoder is full, it goes on from the later half.
void generate(Decoder& decoder, const Tokenizer& tokenizer, std::span<const int32_t> prompt,
              const GenerateOptions& options, const std::function<void(int32_t)>& emit);

}  // namespace triax
