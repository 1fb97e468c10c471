// Quantises the operands of products in int8, into panels like those of int16_panels-inl.h. A part
// of kernels.cpp.
//
// A word holds four depths, so only the first half of a panel's lines are used. A Hadamard
// transform of each run of hadamard_depth values first spreads the outliers, and keeps the dot
// products. VNNI takes one operand unsigned: the left values are raised by 128, and the right
// panel's corrections undo that.

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void add_byte_products(Words unsigned_bytes, Words signed_bytes, Words& total) {
  asm("vpdpbusd %2, %1, %0" : "+v"(total.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
}

// The transform of each lane of some lines of bf16 pairs, times √hadamard_depth.
HWY_INLINE void mix_depths(const int32_t* pairs, WordFloats (&mixed)[hadamard_depth]) {
  TRIAX_UNROLLED for (int i = 0; i < hadamard_depth; i += 2, pairs += panel_width) {
    const Words pair = hn::Load(words, pairs);
    mixed[i] = as_floats(hn::ShiftLeft<16>(pair));
    mixed[i + 1] = as_floats(hn::And(pair, splat_word(-0x10000)));
  }
  TRIAX_UNROLLED for (int level = 0; (1 << level) < hadamard_depth; ++level) {
    TRIAX_UNROLLED for (int i = 0; i < hadamard_depth; ++i) {
      const int other = i ^ (1 << level);
      if (other < i) continue;
      const WordFloats sum = hn::Add(mixed[i], mixed[other]);
      mixed[other] = hn::Sub(mixed[i], mixed[other]);
      mixed[i] = sum;
    }
  }
}

// Writes the transformed values, and gives each lane's largest, or NaN if one is not finite.
HWY_INLINE WordFloats mix_panel(const int32_t* pairs, int64_t depth, float* values) {
  WordFloats largest[4];
  TRIAX_UNROLLED for (WordFloats& most : largest) most = splat_float(0);
  WordFloats poison = splat_float(0);
  for (int64_t first = 0; first < depth; first += hadamard_depth) {
    WordFloats mixed[hadamard_depth];
    mix_depths(pairs + first / 2 * panel_width, mixed);
    poison = hn::MulAdd(mixed[0], splat_float(0), poison);  // which is the sum of them all
    TRIAX_UNROLLED for (int i = 0; i < hadamard_depth; ++i) {
      constexpr int larger_magnitude = 0b1011;
      largest[i % 4].raw = _mm512_range_ps(largest[i % 4].raw, mixed[i].raw, larger_magnitude);
      hn::Store(mixed[i], word_floats, values + (first + i) * panel_width);
    }
  }
  return hn::Add(poison, hn::Max(hn::Max(largest[0], largest[1]), hn::Max(largest[2], largest[3])));
}

// Four lines of values, rounded and raised by 128, as the bytes of one.
HWY_INLINE Words round_to_bytes(const float* values, WordFloats inverse) {
  Words rounded[4];
  TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
    rounded[i] = as_words(hn::MulAdd(hn::Load(word_floats, values + i * panel_width), inverse,
                                     splat_float(0x1.8p23F + 128)));
  }
  return join_halves(hn::Or(hn::ShiftLeft<16>(rounded[2]), hn::ShiftLeft<24>(rounded[3])),
                     hn::Or(rounded[0], hn::ShiftLeft<8>(rounded[1])));
}

// Replaces a panel's bf16 values by integers and their scales.
template <bool is_left>
HWY_NOINLINE void quantize_panel_to_int8(int32_t* panel, int64_t depth) {
  alignas(cache_line) float values[scaled_depth * panel_width];
  int32_t* line = panel + first_pair_line;
  const WordFloats largest = mix_panel(line, depth, values);
  const WordFloats step = hn::MulAdd(largest, splat_float(1.0F / 127), splat_float(0x1p-120F));
  static_assert(hadamard_depth == 4 * 4);
  hn::Store(as_words(hn::Mul(step, splat_float(0.25F))), words, panel + scale_line);
  const WordFloats inverse = hn::Div(splat_float(1), step);
  const Words raise = splat_word(static_cast<int32_t>(0x80808080));
  Words excess = splat_word(0);
  for (int64_t first = 0; first < depth; first += 4, line += panel_width) {
    Words bytes = round_to_bytes(values + first * panel_width, inverse);
    if constexpr (!is_left) {
      bytes = hn::Xor(bytes, raise);
      add_byte_products(raise, bytes, excess);
    }
    hn::Store(bytes, words, line);
  }
  hn::Store(hn::Neg(excess), words, panel + correction_line);
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
