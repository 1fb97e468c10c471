#include "text/merge_table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>

namespace triax {
namespace {

constexpr int id_bits = 21;
constexpr int rank_bits = 22;
constexpr uint32_t no_rank = (1U << rank_bits) - 1;
constexpr uint64_t free_merge_slot = ~uint64_t{0};  // its rank is no_rank
static_assert(max_vocab_size < (1 << id_bits) && max_merges < no_rank);

constexpr int scan_position_bits = 6;
constexpr size_t longest_scanned = size_t{1} << scan_position_bits;

constexpr uint64_t id_pair(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << id_bits | static_cast<uint32_t>(right);
}

}  // namespace

MergeTable::MergeTable(const TokenizerSpec& spec)
    : slots_(std::bit_ceil(2 * spec.merges.size() + 2), free_merge_slot),
      slot_shift_(64 - std::countr_zero(slots_.size())) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = spell_byte(byte);
    byte_ids_[byte] = spec.vocabulary.find(spelling).value_or(-1);
  }
  merged_ids_.reserve(spec.merges.size());
  for (const Merge& merge : spec.merges) {
    // A pair that is listed twice keeps its later rank, as in Hugging Face.
    const uint64_t pair = id_pair(merge.left, merge.right);
    slots_[slot_of(pair)] = pair << rank_bits | merged_ids_.size();
    merged_ids_.push_back(merge.merged);
  }
}

inline size_t MergeTable::slot_of(uint64_t pair) const {
  size_t slot = pair * 0x9e3779b97f4a7c15ULL >> slot_shift_;
  while (slots_[slot] >> rank_bits != pair && slots_[slot] != free_merge_slot) {
    slot = (slot + 1) & (slots_.size() - 1);
  }
  return slot;
}

inline uint32_t MergeTable::rank_of(int32_t left, int32_t right) const {
  return slots_[slot_of(id_pair(left, right))] & no_rank;
}

void MergeTable::encode(std::string_view piece, std::vector<int32_t>& ids) const {
  const size_t start = ids.size();
  for (const char byte : piece) {
    if (const int32_t id = byte_ids_[static_cast<uint8_t>(byte)]; id >= 0) ids.push_back(id);
  }
  const size_t count = ids.size() - start;
  if (count < 2) return;
  ids.resize(start + (count <= longest_scanned ? merge_by_scanning(&ids[start], count)
                                               : merge_by_heap(&ids[start], count)));
}

size_t MergeTable::merge_by_scanning(int32_t* ids, size_t count) const {
  // A token stays at the position of its first byte. Its key is the rank of its merge with the
  // next token, then its position, so the smallest key is the merge to make.
  constexpr uint32_t no_merge = no_rank << scan_position_bits;
  std::array<uint32_t, longest_scanned> keys;
  const auto set_key = [&](int left, int right) {
    keys[left] = rank_of(ids[left], ids[right]) << scan_position_bits | left;
  };
  for (int i = 0; i + 1 < count; ++i) set_key(i, i + 1);
  uint64_t alive = ~uint64_t{0} >> (64 - count);

  while (true) {
    uint32_t best = no_merge;
    for (size_t i = 0; i + 1 < count; ++i) best = std::min(best, keys[i]);
    if (best == no_merge) break;
    const int position = best % longest_scanned;
    uint64_t after = alive & ~uint64_t{1} << position;
    const int absorbed = std::countr_zero(after);
    after &= after - 1;
    alive ^= uint64_t{1} << absorbed;
    ids[position] = merged_ids_[best >> scan_position_bits];
    keys[position] = keys[absorbed] = no_merge;
    if (after != 0) set_key(position, std::countr_zero(after));
    if (position > 0) {
      set_key(std::bit_width(alive & ((uint64_t{1} << position) - 1)) - 1, position);
    }
  }

  size_t kept = 0;
  for (; alive != 0; alive &= alive - 1) ids[kept++] = ids[std::countr_zero(alive)];
  return kept;
}

size_t MergeTable::merge_by_heap(int32_t* ids, size_t count) const {
  struct Link {
    uint32_t previous;
    uint32_t next;
    uint32_t rank;  // of the merge with the next token; heap entries with another are stale
  };
  std::vector<Link> links(count);
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> heap;  // rank, position
  const auto offer = [&](uint32_t position) {
    Link& link = links[position];
    link.rank = link.next < count ? rank_of(ids[position], ids[link.next]) : no_rank;
    if (link.rank != no_rank) heap.push(uint64_t{link.rank} << 32 | position);
  };
  for (uint32_t i = 0; i < count; ++i) {
    links[i] = {i - 1, i + 1, no_rank};
    offer(i);
  }

  while (!heap.empty()) {
    const uint32_t rank = heap.top() >> 32;
    const auto position = static_cast<uint32_t>(heap.top());
    heap.pop();
    Link& link = links[position];
    if (link.rank != rank) continue;
    ids[position] = merged_ids_[rank];
    links[link.next].rank = no_rank;
    link.next = links[link.next].next;
    if (link.next < count) links[link.next].previous = position;
    offer(position);
    if (position > 0) offer(link.previous);
  }

  size_t kept = 0;
  for (uint32_t i = 0; i < count; i = links[i].next) ids[kept++] = ids[i];
  return kept;
}

}  // namespace triax
