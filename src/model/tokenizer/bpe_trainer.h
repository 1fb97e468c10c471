// Learns a byte-level BPE with GPT-2's splitting: count the words, then merge the most frequent
// pair of neighbouring tokens again and again.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/tokenizer/tokenizer.h"

namespace triax::model {

// The 256 bytes and <|endoftext|>.
constexpr int64_t min_trained_vocab_size = 257;

// A longer word is counted in parts, which bounds the cost of a merge and the length of a token.
constexpr size_t max_trained_word_bytes = 256;

// For one thread.
class WordCounts {
 public:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Table = std::unordered_map<std::string, int64_t, Hash, std::equal_to<>>;

  void add_text(std::string_view text);  // valid UTF-8
  void absorb(WordCounts other);
  const Table& table() const { return table_; }

 private:
  Table table_;
  std::vector<uint32_t> ends_;
};

// The bytes come first, in GPT-2's order, then a token for each merge, then <|endoftext|>. Of pairs
// with equal counts the one with the smallest ids wins, so the result depends only on the counts.
// It is smaller than `vocab_size` only if every word has become one token.
Tokenizer train_bpe(const WordCounts& counts, int64_t vocab_size);

}  // namespace triax::model
