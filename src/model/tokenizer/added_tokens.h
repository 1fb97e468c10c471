// Finds a tokenizer's added tokens in text: the leftmost, and of those the longest.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {

class AddedTokenFinder {
 public:
  // A special token that stays text is skipped whole.
  AddedTokenFinder(std::vector<AddedToken> tokens, SpecialText special);

  std::optional<TokenMatch> find(std::string_view text) const;

  // Whether some token has these two bytes side by side.
  bool spans(char left, char right) const;

  // Sorted by text. Empty if none can match.
  const std::vector<AddedToken>& tokens() const { return tokens_; }

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  SpecialText special_;
  std::bitset<1 << 16> openings_;  // the pairs of bytes with which a match can start
  std::bitset<1 << 16> neighbours_;
};

// Applies the tokenizer's normalizer, with no prefix if the text `continues` an earlier one. The
// result lies in `storage` if it differs from the text.
std::string_view normalize(const TokenizerSpec& spec, std::string_view text, bool continues,
                           std::string& storage);

// A tokenizer's added tokens, by whether they are looked for before or after normalisation.
struct AddedTokenFinders {
  AddedTokenFinders(const TokenizerSpec& spec, SpecialText special);

  AddedTokenFinder raw;
  AddedTokenFinder normalized;
};

}  // namespace triax::model
