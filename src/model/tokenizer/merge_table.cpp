#include "model/tokenizer/merge_table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "base/unicode.h"
#include "model/tokenizer/sentencepiece.h"

namespace triax::model {
namespace {

constexpr int id_bits = 21;
constexpr int rank_bits = 22;
constexpr uint32_t no_rank = (1U << rank_bits) - 1;
static_assert(max_vocab_size < (1 << id_bits) - 1 && max_merges < no_rank);

constexpr int short_position_bits = 6;
constexpr size_t longest_short_piece = size_t{1} << short_position_bits;
constexpr uint32_t no_merge = no_rank << short_position_bits;
constexpr size_t merged_together = 16;  // pieces

// Never 0, which marks a free slot.
constexpr uint64_t id_pair(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left + 1) << id_bits | static_cast<uint32_t>(right);
}

uint32_t least_of_eight(const uint32_t* keys) {
  const auto least = [](uint32_t a, uint32_t b) { return a < b ? a : b; };
  return least(least(least(keys[0], keys[1]), least(keys[2], keys[3])),
               least(least(keys[4], keys[5]), least(keys[6], keys[7])));
}

// Under SentencePiece, an ASCII character's own token goes before its fallback.
std::optional<int32_t> token_of_byte(const TokenizerSpec& spec, uint8_t byte) {
  if (!spec.sentencepiece) return spec.vocabulary.find(spell_byte(byte));
  const auto own = spec.vocabulary.find(with_space_marks(std::string(1, static_cast<char>(byte))));
  return own ? own : spec.vocabulary.find(spell_fallback_byte(byte));
}

}  // namespace

inline std::array<size_t, 2> MergeTable::slots_of(uint64_t pair) const {
  const __uint128_t product = __uint128_t{pair ^ 0x9e3779b97f4a7c15ULL} * multiplier_;
  const auto hash = static_cast<uint64_t>(product ^ product >> 64);
  return {hash & (slots_.size() - 1), hash >> 32 & (slots_.size() - 1)};
}

inline uint32_t MergeTable::rank_of(int32_t left, int32_t right) const {
  // XOR with the pair leaves just the rank in its own entry, and more in any other.
  const uint64_t pair = id_pair(left, right);
  const auto [first, second] = slots_of(pair);
  const uint64_t first_rank = slots_[first] ^ pair << rank_bits;
  const uint64_t second_rank = slots_[second] ^ pair << rank_bits;
  const uint64_t rank = first_rank < second_rank ? first_rank : second_rank;
  return rank < no_rank ? rank : no_rank;
}

MergeTable::MergeTable(const TokenizerSpec& spec)
    : characters_(spec.sentencepiece ? &spec.vocabulary : nullptr),
      byte_pair_ranks_(size_t{1} << 16, no_rank) {
  for (size_t attempt = 0;; ++attempt) {
    slots_ = ZeroedArray<uint64_t>(std::bit_ceil(spec.merges.size() * (5 + attempt) / 2 + 16));
    multiplier_ = random_bits(0, attempt) | 1;
    if (fill_slots(spec.merges)) break;
  }
  merged_ids_.reserve(spec.merges.size());
  for (const Merge& merge : spec.merges) merged_ids_.push_back(merge.merged);

  std::vector<int16_t> byte_of_id(spec.vocabulary.end_id(), -1);
  for (int16_t byte = 0; byte < 256; ++byte) {
    byte_ids_[byte] = token_of_byte(spec, byte).value_or(-1);
    if (byte_ids_[byte] >= 0) byte_of_id[byte_ids_[byte]] = byte;
  }
  for (uint32_t rank = 0; rank < spec.merges.size(); ++rank) {
    const int left = byte_of_id[spec.merges[rank].left];
    const int right = byte_of_id[spec.merges[rank].right];
    if ((left | right) >= 0) byte_pair_ranks_[left << 8 | right] = rank;
  }
}

// False if entries keep evicting each other, which another multiplier cures.
bool MergeTable::fill_slots(const std::vector<Merge>& merges) {
  constexpr int most_evictions = 200;
  // Backwards, since a pair that is listed twice keeps its later rank, as in Hugging Face.
  for (size_t rank = merges.size(); rank-- > 0;) {
    if (rank_of(merges[rank].left, merges[rank].right) != no_rank) continue;
    uint64_t entry = id_pair(merges[rank].left, merges[rank].right) << rank_bits | rank;
    size_t slot = slots_.size();
    for (int evictions = 0; entry != 0; ++evictions) {
      if (evictions == most_evictions) return false;
      const auto [first, second] = slots_of(entry >> rank_bits);
      slot = slot == first || slots_[second] == 0 ? second : first;
      std::swap(entry, slots_[slot]);
    }
  }
  return true;
}

// A token stays at the position of its first byte. Its key is the rank of its merge with the next
// token, then its position, so a scan for the smallest key finds the merge to make.
struct MergeTable::ShortPiece {
  std::array<int32_t, longest_short_piece> tokens;
  std::array<uint32_t, longest_short_piece + 16> keys;
  uint64_t alive;  // a bit for each position that has a token
  uint32_t count;  // of positions
  uint32_t best;   // the smallest key

  // Ends the setting of `tokens`, and of the keys between them.
  void finish(uint32_t token_count) {
    count = token_count;
    std::fill_n(&keys[count == 0 ? 0 : count - 1], 16, no_merge);
    alive = count == 0 ? 0 : ~uint64_t{0} >> (64 - count);
  }

  void find_best() {
    best = std::min(least_of_eight(keys.data()), least_of_eight(&keys[8]));
    for (size_t i = 16; i + 1 < count; i += 8) best = std::min(best, least_of_eight(&keys[i]));
  }
};

void MergeTable::encode(std::span<const std::string_view> pieces, PieceIds& encoded) const {
  std::array<ShortPiece, merged_together> group;
  for (size_t first = 0; first < pieces.size(); first += group.size()) {
    const size_t count = std::min(group.size(), pieces.size() - first);
    for (size_t i = 0; i < count; ++i) {
      const std::string_view bytes = pieces[first + i];
      start(bytes.size() <= longest_short_piece ? bytes : "", group[i]);
    }
    merge_together({group.data(), count});
    for (size_t i = 0; i < count; ++i) {
      if (pieces[first + i].size() > longest_short_piece)
        encode_long(pieces[first + i], encoded.ids);
      for (uint64_t alive = group[i].alive; alive != 0; alive &= alive - 1) {
        encoded.ids.push_back(group[i].tokens[std::countr_zero(alive)]);
      }
      encoded.ends.push_back(encoded.ids.size());
    }
  }
}

void MergeTable::refuse_lacking_byte(std::string_view piece, size_t from) const {
  const auto lacks_token = [&](uint8_t byte) { return byte_ids_[byte] < 0; };
  const size_t byte = std::find_if(piece.begin() + from, piece.end(), lacks_token) - piece.begin();
  size_t first = byte;
  while (first > 0 && is_continuation_byte(piece[first])) --first;
  throw InputError(
      "the tokenizer has no token for the byte {:#04x} of the character U+{:04X}; remove the "
      "character",
      static_cast<uint8_t>(piece[byte]), first_character(piece.substr(first)).code);
}

// Calls take(id) for each token that merging starts from.
template <typename Take>
void MergeTable::for_each_first_token(std::string_view bytes, const Take& take) const {
  for (size_t at = 0; at < bytes.size();) {
    const size_t size = characters_ != nullptr ? first_character(bytes.substr(at)).bytes : 1;
    const auto whole = size > 1 ? characters_->find(bytes.substr(at, size)) : std::nullopt;
    if (whole) take(*whole);
    for (const uint8_t byte : bytes.substr(at, whole ? 0 : size)) {
      if (byte_ids_[byte] < 0) refuse_lacking_byte(bytes, at);
      take(byte_ids_[byte]);
    }
    at += size;
  }
}

void MergeTable::start_from_characters(std::string_view bytes, ShortPiece& piece) const {
  uint32_t count = 0;
  for_each_first_token(bytes, [&](int32_t id) { piece.tokens[count++] = id; });
  for (uint32_t i = 0; i + 1 < count; ++i) {
    piece.keys[i] = rank_of(piece.tokens[i], piece.tokens[i + 1]) << short_position_bits | i;
  }
  piece.finish(count);
}

inline void MergeTable::start(std::string_view bytes, ShortPiece& piece) const {
  if (characters_ != nullptr && std::ranges::any_of(bytes, is_continuation_byte)) {
    return start_from_characters(bytes, piece);
  }
  uint32_t count = 0;
  size_t previous = 0;
  for (const uint8_t byte : bytes) {
    if (byte_ids_[byte] < 0) refuse_lacking_byte(bytes);
    if (count > 0) {
      const uint32_t rank = byte_pair_ranks_[previous << 8 | byte];
      piece.keys[count - 1] = rank << short_position_bits | (count - 1);
    }
    piece.tokens[count++] = byte_ids_[byte];
    previous = byte;
  }
  piece.finish(count);
}

inline void MergeTable::merge_best(ShortPiece& piece) const {
  const int position = piece.best % longest_short_piece;
  const int32_t merged = merged_ids_[piece.best >> short_position_bits];
  const int absorbed = std::countr_zero(piece.alive & ~uint64_t{1} << position);
  piece.alive ^= uint64_t{1} << absorbed;
  piece.tokens[position] = merged;
  piece.keys[absorbed] = no_merge;

  // At either end of the piece a token stands in for the missing neighbour, to avoid a branch.
  const uint64_t before = piece.alive & ((uint64_t{1} << position) - 1);
  const uint64_t after = piece.alive & ~uint64_t{1} << position;
  const int previous = std::bit_width(before | 1) - 1;
  const int next = std::countr_zero(after | uint64_t{1} << (piece.count - 1));
  const uint32_t previous_rank = rank_of(piece.tokens[previous], merged);
  const uint32_t next_rank =
      rank_of(merged, piece.tokens[next]) | (no_rank & -uint32_t{after == 0});
  piece.keys[previous] = previous_rank << short_position_bits | previous;
  piece.keys[position] = next_rank << short_position_bits | position;
}

// One merge in each unfinished piece, round after round.
void MergeTable::merge_together(std::span<ShortPiece> pieces) const {
  std::array<ShortPiece*, merged_together> unfinished;
  for (size_t i = 0; i < pieces.size(); ++i) unfinished[i] = &pieces[i];
  for (size_t count = pieces.size(); count > 0;) {
    for (ShortPiece* piece : std::span(unfinished).first(std::exchange(count, 0))) {
      piece->find_best();
      const bool merges = piece->best < no_merge;
      __builtin_prefetch(merged_ids_.data() + merges * (piece->best >> short_position_bits));
      unfinished[count] = piece;
      count += merges;
    }
    for (ShortPiece* piece : std::span(unfinished).first(count)) merge_best(*piece);
  }
}

// Keeps the possible merges in a heap, and the tokens in a linked list.
void MergeTable::encode_long(std::string_view piece, std::vector<int32_t>& ids) const {
  std::vector<int32_t> tokens;
  tokens.reserve(piece.size());
  for_each_first_token(piece, [&](int32_t id) { tokens.push_back(id); });
  const size_t count = tokens.size();
  struct Link {
    uint32_t previous;
    uint32_t next;
    uint32_t rank;  // of the merge with the next token; heap entries with another are stale
  };
  std::vector<Link> links(count);
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> heap;  // rank, position
  const auto offer = [&](uint32_t position) {
    Link& link = links[position];
    link.rank = link.next < count ? rank_of(tokens[position], tokens[link.next]) : no_rank;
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
    tokens[position] = merged_ids_[rank];
    links[link.next].rank = no_rank;
    link.next = links[link.next].next;
    if (link.next < count) links[link.next].previous = position;
    offer(position);
    if (position > 0) offer(link.previous);
  }

  for (uint32_t i = 0; i < count; i = links[i].next) ids.push_back(tokens[i]);
}

}  // namespace triax::model
