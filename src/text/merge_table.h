// Byte-pair encoding of one piece: the neighbours whose merge has the lowest rank are joined, the
// leftmost first, until none can be.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer_spec.h"

namespace triax {

class MergeTable {
 public:
  explicit MergeTable(const TokenizerSpec& spec);

  // Appends the piece's ids. A byte that has no token is left out, as Hugging Face leaves it out.
  void encode(std::string_view piece, std::vector<int32_t>& ids) const;

 private:
  size_t slot_of(uint64_t pair) const;
  uint32_t rank_of(int32_t left, int32_t right) const;

  // Both merge `count` ids in place, and give the number left.
  size_t merge_by_scanning(int32_t* ids, size_t count) const;
  size_t merge_by_heap(int32_t* ids, size_t count) const;

  std::array<int32_t, 256> byte_ids_{};  // -1 for a byte without a token
  std::vector<uint64_t> slots_;          // a hash table of left id, right id and rank
  int slot_shift_;
  std::vector<int32_t> merged_ids_;  // by rank
};

}  // namespace triax
