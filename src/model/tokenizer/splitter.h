// Splits text into the pieces, roughly words, that merges never cross.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/pattern.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {

// Merging takes some 30 bytes of memory for each byte of a piece.
constexpr int64_t max_piece_bytes = int64_t{16} << 20;

// Throws InputError if the piece is longer than that.
void check_piece_length(std::string_view piece);

// Pieces that follow each other and make up all of `text`.
struct Pieces {
  std::string_view text;
  std::span<const uint32_t> ends;
};

// For one thread.
class Splitter {
 public:
  explicit Splitter(const SplitRules& rules);

  // Takes valid UTF-8. The result lasts until the next call, and no longer than `text`.
  Pieces split(std::string_view text);

 private:
  template <typename Split>
  void refine(std::string_view text, const Split& split);
  std::string_view add_prefix_spaces(std::string_view text);

  std::vector<Pattern> patterns_;
  bool add_prefix_space_;
  bool gpt2_pattern_;
  std::string spaced_;
  std::vector<uint32_t> ends_;
  std::vector<uint32_t> coarse_ends_;
};

// Whether the rules are known to end a piece after each letter or number that something else
// follows, and to split the two sides without regard to each other.
bool splits_after_words(const SplitRules& rules);

}  // namespace triax::model
