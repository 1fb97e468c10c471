#include "text/piece_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/hash.h"

namespace triax {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t first_cache_entries = size_t{1} << 8;
constexpr size_t most_cache_entries = size_t{1} << 20;
constexpr size_t most_spilled_ids = size_t{1} << 22;
constexpr size_t long_piece = 16;  // bytes
constexpr size_t longest_cached_piece = 1024;
constexpr size_t lookup_batch = 64;  // pieces whose entries are fetched from memory together

// By length: the bits of a key that a piece's own bytes fill. None for a long piece.
constexpr auto key_masks = [] {
  std::array<std::array<uint64_t, 2>, long_piece + 1> masks{};
  for (size_t length = 0; length < long_piece; ++length) {
    for (size_t i = 0; i < length; ++i) masks[length][i / 8] |= uint64_t{0xff} << (i % 8 * 8);
  }
  return masks;
}();

}  // namespace

PieceCache::PieceCache(EncodePiece encode_piece)
    : encode_piece_(std::move(encode_piece)), entries_(first_cache_entries) {}

// For a long piece this gives only the last byte, which matches no entry.
inline PieceCache::Key PieceCache::key_of(std::string_view piece, const char* readable_end) {
  const size_t length = std::min(piece.size(), long_piece);
  uint64_t low = 0;
  uint64_t high = 0;
  if (readable_end - piece.data() >= long_piece) [[likely]] {
    std::memcpy(&low, piece.data(), sizeof low);
    std::memcpy(&high, piece.data() + sizeof low, sizeof high);
  } else {
    std::array<uint64_t, 2> words{};
    std::memcpy(words.data(), piece.data(), length);
    low = words[0];
    high = words[1];
  }
  return {low & key_masks[length][0], (high & key_masks[length][1]) | uint64_t{length} << 56};
}

inline size_t PieceCache::home_of(const Key& key) const {
  const __uint128_t product =
      __uint128_t{key.low ^ 0x9e3779b97f4a7c15ULL} * (key.high ^ 0xbf58476d1ce4e5b9ULL);
  return static_cast<size_t>(product ^ product >> 64) & (entries_.size() - 1);
}

// The key's entry, or the free one where it belongs.
inline PieceCache::Entry& PieceCache::find(const Key& key) {
  size_t slot = home_of(key);
  while (entries_[slot].key.high != 0 && entries_[slot].key != key) {
    slot = (slot + 1) & (entries_.size() - 1);
  }
  return entries_[slot];
}

void PieceCache::encode(const Pieces& pieces, std::vector<int32_t>& ids) {
  for (size_t first = 0; first < pieces.ends.size(); first += lookup_batch) {
    make_room();
    encode_batch(pieces, first, std::min(lookup_batch, pieces.ends.size() - first), ids);
  }
}

void PieceCache::encode_batch(const Pieces& pieces, size_t first, size_t count,
                              std::vector<int32_t>& ids) {
  const char* const text = pieces.text.data();
  const char* const text_end = text + pieces.text.size();
  const uint32_t* const ends = &pieces.ends[first];
  const uint32_t batch_begin = first == 0 ? 0 : ends[-1];

  std::array<Key, lookup_batch> keys;
  std::array<const Entry*, lookup_batch> homes;
  for (uint32_t i = 0, begin = batch_begin; i < count; begin = ends[i++]) {
    keys[i] = key_of({text + begin, ends[i] - begin}, text_end);
    homes[i] = &entries_[home_of(keys[i])];
    __builtin_prefetch(homes[i]);
  }

  // A hit copies four values whatever its count, to avoid a branch.
  std::array<int32_t, 4 * lookup_batch> found;
  int32_t* out = found.data();
  for (size_t i = 0; i < count; ++i) {
    const Entry& entry = *homes[i];
    if (entry.key == keys[i] && entry.count <= entry.ids.size()) [[likely]] {
      std::memcpy(out, reinterpret_cast<const char*>(&entry) + sizeof(Key), 4 * sizeof *out);
      out += entry.count;
      continue;
    }
    const uint32_t begin = i == 0 ? batch_begin : ends[i - 1];
    const std::span<const int32_t> piece_ids = look_up({text + begin, ends[i] - begin}, keys[i]);
    ids.insert(ids.end(), found.data(), out);
    ids.insert(ids.end(), piece_ids.begin(), piece_ids.end());
    out = found.data();
  }
  ids.insert(ids.end(), found.data(), out);
}

std::span<const int32_t> PieceCache::look_up(std::string_view piece, Key key) {
  const bool is_long = piece.size() >= long_piece;
  if (is_long) key = {hash_bytes(piece), key.high | piece.size()};
  Entry& entry = find(key);
  const bool taken = entry.key == key;
  if (taken && !is_long && entry.count <= entry.ids.size()) return {entry.ids.data(), entry.count};
  if (taken) {
    const int32_t* stored = spilled_.data() + entry.ids[0];
    if (!is_long || std::memcmp(stored + entry.count, piece.data(), piece.size()) == 0) {
      return {stored, entry.count};
    }
  }

  fresh_ids_.clear();
  encode_piece_(piece, fresh_ids_);
  if (taken || piece.size() > longest_cached_piece) return fresh_ids_;
  ++used_;
  entry = {.key = key, .count = static_cast<uint32_t>(fresh_ids_.size())};
  if (!is_long && entry.count <= entry.ids.size()) {
    std::ranges::copy(fresh_ids_, entry.ids.begin());
    return fresh_ids_;
  }
  entry.ids[0] = static_cast<int32_t>(spilled_.size());
  spilled_.insert(spilled_.end(), fresh_ids_.begin(), fresh_ids_.end());
  if (is_long) {
    const size_t place = spilled_.size();
    spilled_.resize(place + piece.size() / sizeof(int32_t) + 1);
    std::memcpy(&spilled_[place], piece.data(), piece.size());
  }
  return fresh_ids_;
}

// Afterwards a whole batch can be added without moving an entry.
void PieceCache::make_room() {
  const bool full = 2 * (used_ + lookup_batch) > entries_.size();
  if ((full && entries_.size() == most_cache_entries) || spilled_.size() > most_spilled_ids) {
    std::ranges::fill(entries_, Entry{});
    spilled_.clear();
    used_ = 0;
  } else if (full) {
    const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(4 * entries_.size()));
    for (const Entry& entry : old) {
      if (entry.key.high != 0) find(entry.key) = entry;
    }
  }
}

}  // namespace triax
