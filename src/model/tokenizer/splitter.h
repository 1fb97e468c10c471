// Splits text into the pieces, roughly words, that merges never cross.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {

// GPT-2's splitting pattern, computed on bit masks of character classes instead of by matching.
constexpr std::string_view gpt2_pattern_source =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view llama3_pattern_source =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_pattern_source =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Appends `offset` + the end of each of GPT-2's pattern's matches in valid UTF-8.
void split_as_gpt2(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends);

// A regular expression from a tokenizer.json, run by PCRE2. For one thread.
class Pattern {
 public:
  // `source` is in the syntax of Oniguruma, which Hugging Face uses. Throws InputError if it is
  // invalid, or has a construct that means something else to PCRE2.
  explicit Pattern(std::string_view source);
  Pattern(Pattern&&) noexcept;
  Pattern& operator=(Pattern&&) noexcept;
  ~Pattern();

  // Cuts valid UTF-8 before and after every match, and appends `offset` + the end of each piece.
  void split(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends);

  // Appends only the matches, or only the text between them, to `kept`, and their ends in it.
  void filter(std::string_view text, bool keeps_matches, std::string& kept,
              std::vector<uint32_t>& ends);

 private:
  template <typename Take>
  void for_each_piece(std::string_view text, const Take& take);

  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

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
  std::string_view filter(std::string_view text, Pattern& pattern, bool keeps_matches);
  std::string_view add_prefix_spaces(std::string_view text);

  std::vector<std::pair<Pattern, SplitStep::Keep>> steps_;
  bool add_prefix_space_;
  bool gpt2_pattern_;
  std::string kept_;  // by the last step that drops text
  std::string spaced_;
  std::vector<uint32_t> ends_;
  std::vector<uint32_t> coarse_ends_;
};

// Whether it is GPT-2's, Llama 3's or Qwen 2's pattern, whose matches make up any text.
bool is_word_pattern(std::string_view pattern);

// Whether the rules are known to end a piece after each letter or number that something else
// follows, and to split the two sides without regard to each other.
bool splits_after_words(const SplitRules& rules);

}  // namespace triax::model
