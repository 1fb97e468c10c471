// Remembers the ids of the pieces met so far. Real text repeats its words so much that this lookup,
// not merging, sets the tokenizer's speed.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/tokenizer/merge_table.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/zeroed_array.h"

namespace triax::model {

// For one thread. It starts small, grows to about 50 MiB, and then starts afresh.
class PieceCache {
 public:
  // Appends the ids of pieces that are not in the cache.
  using EncodeMisses = std::function<void(std::span<const std::string_view>, PieceIds&)>;

  explicit PieceCache(EncodeMisses encode_misses);

  // Appends the ids of all the pieces.
  void encode(const Pieces& pieces, std::vector<int32_t>& ids);

 private:
  // A piece of up to 15 bytes, padded with zeros, with its length in the last byte. For a longer
  // one: its hash and its length, with 16 in the last byte. All zeros in a free entry.
  struct Key {
    uint64_t low;
    uint64_t high;

    bool operator==(const Key& other) const {
      return ((low ^ other.low) | (high ^ other.high)) == 0;
    }
  };

  // A short piece's ids are in the entry if they fit. Otherwise ids[0] is their place in spilled_,
  // where the bytes of a long piece follow them.
  struct alignas(32) Entry {
    Key key;
    std::array<int32_t, 3> ids{};
    uint32_t count = 0;
  };

  // A piece that the first probe did not resolve.
  struct Straggler {
    uint32_t piece;  // in the batch
    uint32_t place;  // among the ids of the resolved pieces
  };

  struct Batch;

  static Key key_of(std::string_view piece, const char* readable_end);
  size_t home_of(const Key& key) const;
  Entry& find(const Key& key);
  void settle_most(Batch& batch) const;
  void settle_rest(Batch& batch, std::vector<int32_t>& ids);
  std::span<const int32_t> look_up(std::string_view piece, const Key& key);
  void store(std::string_view piece, const Key& key, std::span<const int32_t> ids);
  void make_room(size_t count);

  EncodeMisses encode_misses_;
  ZeroedArray<Entry> entries_;  // a hash table with linear probing
  size_t used_ = 0;
  std::vector<int32_t> spilled_;
  std::vector<std::string_view> misses_;
  PieceIds fresh_;  // of the misses
};

}  // namespace triax::model
