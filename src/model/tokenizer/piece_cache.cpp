#include "model/tokenizer/piece_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/hash.h"

namespace triax::model {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t first_cache_entries = size_t{1} << 8;
constexpr size_t most_cache_entries = size_t{1} << 20;
constexpr size_t most_spilled_ids = size_t{1} << 22;
constexpr size_t long_piece = 16;  // bytes
constexpr size_t longest_cached_piece = 1024;
constexpr size_t copied_together = 16;  // ids
constexpr size_t lookup_batch = 256;    // pieces whose entries are fetched from memory together

// By length: the bits of a key that a piece's own bytes fill. None for a long piece.
constexpr auto key_masks = [] {
  std::array<std::array<uint64_t, 2>, long_piece + 1> masks{};
  for (size_t length = 0; length < long_piece; ++length) {
    for (size_t i = 0; i < length; ++i) masks[length][i / 8] |= uint64_t{0xff} << (i % 8 * 8);
  }
  return masks;
}();

// Short runs are copied sooner in fixed groups than by memmove. It reads and writes up to a group
// beyond the run.
int32_t* copy_in_groups(const int32_t* from, size_t count, int32_t* out) {
  size_t done = 0;
  do {
    std::memcpy(out + done, from + done, copied_together * sizeof(int32_t));
  } while ((done += copied_together) < count);
  return out + count;
}

}  // namespace

struct PieceCache::Batch {
  std::string_view text;
  uint32_t begin;  // of the first piece, in the text
  const uint32_t* ends;
  size_t size;
  std::array<Key, lookup_batch> keys;
  std::array<int32_t, 4 * lookup_batch> settled_ids;
  size_t settled_count;
  std::array<Straggler, lookup_batch> stragglers;
  size_t straggler_count;

  std::string_view piece(size_t i) const {
    const uint32_t start = i == 0 ? begin : ends[i - 1];
    return {text.data() + start, ends[i] - start};
  }
};

PieceCache::PieceCache(EncodeMisses encode_misses)
    : encode_misses_(std::move(encode_misses)), entries_(first_cache_entries) {}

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
  // The top bits, so that a growing table is filled in order.
  return static_cast<uint64_t>(product ^ product >> 64) >> (64 - std::countr_zero(entries_.size()));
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
  Batch batch;
  batch.text = pieces.text;
  for (size_t first = 0; first < pieces.ends.size(); first += lookup_batch) {
    batch.size = std::min(lookup_batch, pieces.ends.size() - first);
    batch.begin = first == 0 ? 0 : pieces.ends[first - 1];
    batch.ends = &pieces.ends[first];
    make_room(batch.size);
    settle_most(batch);
    if (batch.straggler_count > 0) {
      settle_rest(batch, ids);
    } else {
      ids.insert(ids.end(), batch.settled_ids.data(), &batch.settled_ids[batch.settled_count]);
    }
  }
}

// Takes the pieces whose ids are whole in the first entry probed, without a branch.
void PieceCache::settle_most(Batch& batch) const {
  const char* const text_end = batch.text.data() + batch.text.size();
  const size_t size = batch.size;
  std::array<const Entry*, lookup_batch> homes;
  for (size_t i = 0, start = batch.begin; i < size; start = batch.ends[i++]) {
    const Key key = key_of({batch.text.data() + start, batch.ends[i] - start}, text_end);
    homes[i] = &entries_[home_of(key)];
    __builtin_prefetch(homes[i]);
    batch.keys[i] = key;
  }
  uint32_t place = 0;
  size_t stragglers = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const Entry& entry = *homes[i];
    const uint32_t settled =
        uint32_t{entry.key == batch.keys[i]} & (entry.count <= entry.ids.size());
    std::memcpy(&batch.settled_ids[place], reinterpret_cast<const char*>(&entry) + sizeof(Key),
                sizeof(Entry) - sizeof(Key));
    batch.stragglers[stragglers] = {i, place};
    stragglers += 1 - settled;
    place += entry.count & -settled;
  }
  batch.settled_count = place;
  batch.straggler_count = stragglers;
}

void PieceCache::settle_rest(Batch& batch, std::vector<int32_t>& ids) {
  const auto stragglers = std::span(batch.stragglers).first(batch.straggler_count);
  struct {
    const int32_t* data;  // null for a miss
    size_t size;
  } known[lookup_batch];
  std::array<Key*, lookup_batch> missed_keys;
  misses_.clear();
  size_t total = batch.settled_count;
  for (size_t i = 0; i < stragglers.size(); ++i) {
    const std::string_view piece = batch.piece(stragglers[i].piece);
    Key& key = batch.keys[stragglers[i].piece];
    if (piece.size() >= long_piece) key = {hash_bytes(piece), key.high | piece.size()};
    const std::span<const int32_t> found = look_up(piece, key);
    known[i] = {found.data(), found.size()};
    total += found.size();
    if (found.data() != nullptr) continue;
    missed_keys[misses_.size()] = &key;
    misses_.push_back(piece);
  }
  fresh_.ids.clear();
  fresh_.ends.clear();
  if (!misses_.empty()) encode_misses_(misses_, fresh_);

  const size_t start = ids.size();
  ids.resize(start + total + fresh_.ids.size() + copied_together);
  int32_t* out = ids.data() + start;
  const int32_t* const settled = batch.settled_ids.data();
  size_t place = 0;
  for (size_t i = 0, miss = 0; i < stragglers.size(); place = stragglers[i++].place) {
    out = copy_in_groups(settled + place, stragglers[i].place - place, out);
    const std::span<const int32_t> own =
        known[i].data != nullptr ? std::span(known[i].data, known[i].size) : fresh_.of(miss++);
    out = std::copy(own.begin(), own.end(), out);
  }
  copy_in_groups(settled + place, batch.settled_count - place, out);
  ids.resize(ids.size() - copied_together);
  for (size_t i = 0; i < misses_.size(); ++i) store(misses_[i], *missed_keys[i], fresh_.of(i));
}

// A null span if the piece is not there.
inline std::span<const int32_t> PieceCache::look_up(std::string_view piece, const Key& key) {
  const Entry& entry = find(key);
  if (entry.key != key) return {};
  const bool is_long = piece.size() >= long_piece;
  if (!is_long && entry.count <= entry.ids.size()) return {entry.ids.data(), entry.count};
  const int32_t* stored = spilled_.data() + entry.ids[0];
  if (is_long && std::memcmp(stored + entry.count, piece.data(), piece.size()) != 0) return {};
  return {stored, entry.count};
}

void PieceCache::store(std::string_view piece, const Key& key, std::span<const int32_t> ids) {
  Entry& entry = find(key);
  if (entry.key == key || piece.size() > longest_cached_piece) return;
  ++used_;
  entry = {.key = key, .count = static_cast<uint32_t>(ids.size())};
  const bool is_long = piece.size() >= long_piece;
  if (!is_long && entry.count <= entry.ids.size()) {
    std::ranges::copy(ids, entry.ids.begin());
    return;
  }
  entry.ids[0] = static_cast<int32_t>(spilled_.size());
  spilled_.insert(spilled_.end(), ids.begin(), ids.end());
  if (!is_long) return;
  const size_t place = spilled_.size();
  spilled_.resize(place + piece.size() / sizeof(int32_t) + 1);
  std::memcpy(&spilled_[place], piece.data(), piece.size());
}

void PieceCache::make_room(size_t count) {
  const bool full = 2 * (used_ + count) > entries_.size();
  if ((full && entries_.size() == most_cache_entries) || spilled_.size() > most_spilled_ids) {
    entries_ = ZeroedArray<Entry>(entries_.size());
    spilled_.clear();
    used_ = 0;
  } else if (full) {
    const auto old = std::exchange(entries_, ZeroedArray<Entry>(4 * entries_.size()));
    for (size_t slot = 0; slot < old.size(); ++slot) {
      if (old[slot].key.high != 0) find(old[slot].key) = old[slot];
    }
  }
}

}  // namespace triax::model
