// GPT-2's splitting pattern, computed on bit masks of character classes instead of by matching.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace triax::model {

constexpr std::string_view gpt2_pattern_source =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Appends `offset` + the end of each of the pattern's matches in valid UTF-8.
void split_as_gpt2(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends);

}  // namespace triax::model
