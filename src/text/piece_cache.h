// Remembers the ids of the pieces met so far. Real text repeats its words so much that this lookup,
// not merging, sets the tokenizer's speed.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "text/splitter.h"

namespace triax {

// For one thread. It starts small, grows to about 50 MiB, and then starts afresh.
class PieceCache {
 public:
  // Appends the ids of a piece that is not in the cache.
  using EncodePiece = std::function<void(std::string_view piece, std::vector<int32_t>& ids)>;

  explicit PieceCache(EncodePiece encode_piece);

  // Appends the ids of all the pieces.
  void encode(const Pieces& pieces, std::vector<int32_t>& ids);

 private:
  // A piece of up to 15 bytes, padded with zeros, with its length in the last byte. For a longer
  // one: its hash and its length, with 16 in the last byte. All zeros in a free entry.
  struct Key {
    uint64_t low = 0;
    uint64_t high = 0;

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

  static Key key_of(std::string_view piece, const char* readable_end);
  size_t home_of(const Key& key) const;
  Entry& find(const Key& key);
  void encode_batch(const Pieces& pieces, size_t first, size_t count, std::vector<int32_t>& ids);
  std::span<const int32_t> look_up(std::string_view piece, Key key);
  void make_room();

  EncodePiece encode_piece_;
  std::vector<Entry> entries_;  // a hash table with linear probing
  size_t used_ = 0;
  std::vector<int32_t> spilled_;
  std::vector<int32_t> fresh_ids_;
};

}  // namespace triax
