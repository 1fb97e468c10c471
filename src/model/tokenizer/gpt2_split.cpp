// Whether a piece starts at a byte depends only on the 8 bytes on either side of it. So the text is
// read in overlapping windows of 64 bytes, one bit a byte, and each decides its middle 48.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/unicode.h"
#include "model/tokenizer/splitter.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace triax::model {
namespace {

constexpr int64_t window_bytes = 64;
constexpr int64_t window_margin = 8;
constexpr int64_t window_stride = window_bytes - 2 * window_margin;

// Every x86-64 and Arm processor has vectors of this width, so nothing is chosen at run time.
using ByteVector = uint8_t __attribute__((vector_size(16)));

// One bit for each lane of a comparison's result.
template <typename Comparison>
uint64_t lane_bits(Comparison lanes) {
#ifdef __SSE2__
  return static_cast<uint32_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(lanes)));
#else
  const auto halves = std::bit_cast<std::array<uint64_t, 2> >(lanes);
  const auto gather = [](uint64_t half) {
    return (half & 0x8040201008040201ULL) * 0x0101010101010101ULL >> 56;
  };
  return gather(halves[0]) | gather(halves[1]) << 8;
#endif
}

// Bit i is about byte i of a window. All bytes of a character have its class.
struct WindowMasks {
  uint64_t letter = 0;
  uint64_t number = 0;
  uint64_t whitespace = 0;
  uint64_t whitespace_tail = 0;  // the bytes of whitespace characters after their first
  uint64_t space = 0;
  uint64_t apostrophe = 0;
  uint64_t lead = 0;  // the first bytes of characters beyond ASCII
};

WindowMasks classify_ascii(const char* window) {
  WindowMasks masks;
#pragma GCC unroll 4
  for (int shift = 0; shift < window_bytes; shift += sizeof(ByteVector)) {
    ByteVector bytes;
    std::memcpy(&bytes, window + shift, sizeof bytes);
    masks.letter |= lane_bits((bytes | 0x20) - 'a' <= 'z' - 'a') << shift;
    masks.number |= lane_bits(bytes - '0' <= 9) << shift;
    masks.whitespace |= lane_bits(bytes - '\t' <= '\r' - '\t') << shift;
    masks.space |= lane_bits(bytes == ' ') << shift;
    masks.apostrophe |= lane_bits(bytes == '\'') << shift;
    masks.lead |= lane_bits(bytes >= 0xc0) << shift;
  }
  masks.whitespace |= masks.space;
  return masks;
}

void classify_beyond_ascii(const char* window, WindowMasks& masks) {
  constexpr uint64_t room_for_four_bytes = ~uint64_t{0} >> 3;
  for (uint64_t leads = masks.lead & room_for_four_bytes; leads != 0; leads &= leads - 1) {
    const int position = std::countr_zero(leads);
    const Character character = first_character({window + position, 4});
    const uint64_t bits = ((uint64_t{1} << character.bytes) - 1) << position;
    const CharacterClass kind = class_of(character.code);
    if (kind == CharacterClass::letter) masks.letter |= bits;
    if (kind == CharacterClass::number) masks.number |= bits;
    if (kind == CharacterClass::whitespace) {
      masks.whitespace |= bits;
      masks.whitespace_tail |= bits & (bits - 1);
    }
  }
}

// The length of the contraction that the apostrophe at `text` starts, or 0.
int contraction_length(const char* text) {
  const std::string_view letters(text + 1, 2);
  if (letters[0] == 's' || letters[0] == 't' || letters[0] == 'm' || letters[0] == 'd') return 2;
  return letters == "re" || letters == "ve" || letters == "ll" ? 3 : 0;
}

// The bytes of the window at which a piece starts; right outside the margins.
uint64_t piece_starts(const char* window) {
  WindowMasks masks = classify_ascii(window);
  classify_beyond_ascii(window, masks);

  // A piece starts where the class changes, but a space belongs to what follows it.
  const auto edges = [](uint64_t mask) { return mask ^ (mask << 1); };
  uint64_t starts = edges(masks.letter) | edges(masks.number) | edges(masks.whitespace);
  starts &= ~(masks.space << 1);

  // The last character of a run of whitespace leaves the run.
  uint64_t last = masks.whitespace & ~(masks.whitespace >> 1);
  for (int step = 0; step < 2; ++step) {
    last = (last & ~masks.whitespace_tail) | (last & masks.whitespace_tail) >> 1;
  }
  starts |= last;

  uint64_t apostrophes = masks.apostrophe & starts & (~uint64_t{0} >> window_margin);
  for (; apostrophes != 0; apostrophes &= apostrophes - 1) {
    const int position = std::countr_zero(apostrophes);
    if (const int length = contraction_length(window + position)) {
      starts = (starts & ~(uint64_t{2} << position)) | uint64_t{1} << (position + length);
    }
  }
  return starts;
}

// Bit i tells whether a piece starts at `position` + i, inside the text and after its first byte.
uint64_t starts_from(std::string_view text, int64_t position) {
  const int64_t first = position - window_margin;
  const int64_t size = std::ssize(text);
  const char* window = text.data() + std::max<int64_t>(first, 0);
  uint64_t wanted = (uint64_t{1} << window_stride) - 1;
  std::array<char, window_bytes> padded;
  if (first < 0 || first + window_bytes > size) {
    // Line feeds act on their neighbours just as the ends of the text do.
    padded.fill('\n');
    std::copy(window, text.data() + std::min(size, first + window_bytes),
              padded.begin() + std::max<int64_t>(-first, 0));
    window = padded.data();
    wanted >>= std::max<int64_t>(position + window_stride - size, 0);
    if (position == 0) wanted &= ~uint64_t{1};
  }
  return piece_starts(window) >> window_margin & wanted;
}

// Writes `base` + the place of each set bit, and perhaps a few values more. Going in fixed groups
// spares a mispredicted branch for each window.
uint32_t* write_bit_places(uint64_t bits, uint32_t base, uint32_t* out) {
  constexpr int group = 14;
  uint32_t* const end = out + std::popcount(bits);
  do {
#pragma GCC unroll 14
    for (int i = 0; i < group; ++i) {
      *out++ = base + std::countr_zero(bits | uint64_t{1} << 63);
      bits &= bits - 1;
    }
  } while (bits != 0);
  return end;
}

}  // namespace

void split_as_gpt2(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends) {
  if (text.empty()) return;
  std::array<uint32_t, 1024> found;
  uint32_t* out = found.data();
  for (int64_t position = 0; position < std::ssize(text); position += window_stride) {
    out = write_bit_places(starts_from(text, position), offset + position, out);
    if (found.data() + found.size() - out >= window_bytes) continue;
    ends.insert(ends.end(), found.data(), out);
    out = found.data();
  }
  *out++ = offset + text.size();
  ends.insert(ends.end(), found.data(), out);
}

}  // namespace triax::model
