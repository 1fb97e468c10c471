// What SentencePiece-style BPE does differently. Text keeps its spaces here, and any "▁" in it
// becomes one, since the tokenizer cannot tell them apart.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {

constexpr std::string_view space_mark = "▁";

// The result lies in `storage` if it differs from the text.
std::string_view with_plain_spaces(std::string_view text, bool prepends_space,
                                   std::string& storage);
std::string with_space_marks(std::string_view text);

std::string spell_fallback_byte(uint8_t byte);
std::optional<uint8_t> fallback_byte_of(std::string_view spelling);

// Cuts text wherever no merge joins the two bytes on either side. That changes no id, and gives
// pieces of about a word, which can be cached.
class MergeBoundaries {
 public:
  explicit MergeBoundaries(const TokenizerSpec& spec);

  bool lies_between(char left, char right) const {
    return is_boundary_[static_cast<uint8_t>(left) << 8 | static_cast<uint8_t>(right)] != 0;
  }

  // `ends` is storage for the result.
  Pieces split(std::string_view text, std::vector<uint32_t>& ends) const;

 private:
  std::vector<uint8_t> is_boundary_;  // by the two bytes
};

}  // namespace triax::model
