// Byte-pair encoding of pieces: the neighbours whose merge has the lowest rank are joined, the
// leftmost first, until none can be.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/tokenizer/tokenizer_spec.h"
#include "model/tokenizer/zeroed_array.h"

namespace triax::model {

// The ids of several pieces, one after the other.
struct PieceIds {
  std::vector<int32_t> ids;
  std::vector<uint32_t> ends;

  std::span<const int32_t> of(size_t piece) const {
    const uint32_t begin = piece == 0 ? 0 : ends[piece - 1];
    return {ids.data() + begin, ends[piece] - begin};
  }
};

class MergeTable {
 public:
  // `spec` must outlive it.
  explicit MergeTable(const TokenizerSpec& spec);

  // Appends the pieces' ids. Throws InputError if a byte has no token.
  // Merging mostly waits for memory, so it is quicker with many pieces, whose waits overlap.
  void encode(std::span<const std::string_view> pieces, PieceIds& encoded) const;

 private:
  struct ShortPiece;

  bool fill_slots(const std::vector<Merge>& merges);
  std::array<size_t, 2> slots_of(uint64_t pair) const;
  uint32_t rank_of(int32_t left, int32_t right) const;
  [[noreturn]] void refuse_lacking_byte(std::string_view piece, size_t from = 0) const;
  template <typename Take>
  void for_each_first_token(std::string_view bytes, const Take& take) const;
  void start_from_characters(std::string_view bytes, ShortPiece& piece) const;
  void start(std::string_view bytes, ShortPiece& piece) const;
  void merge_best(ShortPiece& piece) const;
  void merge_together(std::span<ShortPiece> pieces) const;
  void encode_long(std::string_view piece, std::vector<int32_t>& ids) const;

  const Vocabulary* characters_;           // if merging starts from characters, not bytes
  std::array<int32_t, 256> byte_ids_{};    // -1 for a byte without a token
  std::vector<uint32_t> byte_pair_ranks_;  // by the two bytes
  std::vector<int32_t> merged_ids_;        // by rank

  // A cuckoo hash table of left id, right id and rank. A pair is in one of two slots, so a lookup
  // has no branch to mispredict.
  ZeroedArray<uint64_t> slots_{0};
  uint64_t multiplier_ = 0;
};

}  // namespace triax::model
