// Small tokenizers and texts for the tests of this folder.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/bpe_trainer.h"
#include "model/tokenizer/tokenizer.h"
#include "support/support.h"

namespace triax::testing {

inline const std::string llama_3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

inline model::Tokenizer train_on(std::string_view text, int64_t vocab_size) {
  model::WordCounts counts;
  counts.add_text(text);
  return model::train_bpe(counts, vocab_size);
}

inline std::string decode(const model::Tokenizer& tokenizer, const std::vector<int32_t>& ids) {
  std::string bytes;
  for (const int32_t id : ids) bytes += tokenizer.token_bytes(id);
  return bytes;
}

// With the first `from` replaced.
inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

inline model::Tokenizer load_json(std::string_view json) {
  const TemporaryFolder folder;
  return model::Tokenizer::load(folder.write("tokenizer.json", json));
}

inline std::string repeated(std::string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace triax::testing
