// Quantises the operands of integer products into panels. A part of kernels.cpp.
//
// A panel holds panel_width rows of a left operand, or columns of a right one, over at most
// scaled_depth of the depth. It is a run of lines with a 32-bit word for each row or column: the
// scales, the corrections, and then the int16 values, two depths in each word.
//
// A scale is a power of two, so most bf16 values are kept exactly. It brings the largest value
// below 2^14, so that two can be added in 16 bits, and the L2 norm below 46,000. By Cauchy-Schwarz
// no dot product then overflows 32 bits.

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

// Under AVX-512, these kernels run only where the processor has VNNI.
constexpr bool has_vnni = HWY_TARGET == HWY_AVX3;

constexpr hn::CappedTag<int32_t, panel_width> words;
constexpr hn::Repartition<int16_t, decltype(words)> word_halves;
constexpr hn::Rebind<float, decltype(words)> word_floats;
using Words = hn::Vec<decltype(words)>;
using WordFloats = hn::Vec<decltype(word_floats)>;
constexpr int64_t word_lanes = hn::MaxLanes(words);

constexpr int64_t scale_line = 0;
constexpr int64_t correction_line = panel_width;
constexpr int64_t first_pair_line = 2 * panel_width;

HWY_INLINE Words splat_word(int32_t word) { return hn::Set(words, word); }
HWY_INLINE WordFloats splat_float(float value) { return hn::Set(word_floats, value); }
HWY_INLINE WordFloats as_floats(Words bits) { return hn::BitCast(word_floats, bits); }
HWY_INLINE Words as_words(WordFloats values) { return hn::BitCast(words, values); }

// The dot product of each word's two halves with those of the other's.
HWY_INLINE Words multiply_pairs(Words a, Words b) {
#if HWY_TARGET == HWY_SSE4
  return Words{_mm_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_madd_epi16(a.raw, b.raw)};
#else
  const auto lower = [](Words w) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(w)); };
  return hn::Add(hn::Mul(lower(a), lower(b)),
                 hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}

HWY_INLINE void add_pair_products(Words a, Words b, Words& total) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(total.raw) : "v"(a.raw), "v"(b.raw));
#else
  total = hn::Add(total, multiply_pairs(a, b));
#endif
}

HWY_INLINE Words add_halves(Words a, Words b) {
  return hn::BitCast(words, hn::Add(hn::BitCast(word_halves, a), hn::BitCast(word_halves, b)));
}

// The upper halves of `upper`, and the lower ones of `lower`.
HWY_INLINE Words join_halves(Words upper, Words lower) {
  return hn::BitCast(words,
                     hn::OddEven(hn::BitCast(word_halves, upper), hn::BitCast(word_halves, lower)));
}

// Two bf16 values in each word. Ties round away from zero, which takes fewer instructions.
HWY_INLINE Words round_pair(WordFloats even, WordFloats odd) {
  const Words half = splat_word(0x8000);
  return join_halves(hn::Add(as_words(odd), half),
                     hn::ShiftRight<16>(hn::Add(as_words(even), half)));
}

// Each of these copies depth_unit × word_lanes values into four lines, as pairs of bf16 or of
// integers. In the first two, the depth runs down the rows of the source.
template <bool depth_runs_down>
HWY_INLINE void gather_unit(const Bf16* from, int64_t stride, int32_t* to)
  requires depth_runs_down
{
  const hn::Rebind<uint16_t, decltype(words)> narrow;
  const auto* values = reinterpret_cast<const uint16_t*>(from);
  TRIAX_UNROLLED for (int pair = 0; pair < 4; ++pair, values += 2 * stride) {
    const Words even = hn::PromoteTo(words, hn::LoadU(narrow, values));
    const Words odd = hn::PromoteTo(words, hn::LoadU(narrow, values + stride));
    hn::Store(hn::Or(even, hn::ShiftLeft<16>(odd)), words, to + pair * panel_width);
  }
}

template <bool depth_runs_down>
HWY_INLINE void gather_unit(const float* from, int64_t stride, int32_t* to) {
  TRIAX_UNROLLED for (int first = 0; first < depth_unit; first += 4, to += 2 * panel_width) {
    WordFloats at[4];
    if constexpr (depth_runs_down) {
      TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
        at[i] = hn::LoadU(word_floats, from + (first + i) * stride);
      }
    } else {
      load_columns(word_floats, from + first, stride, at);
    }
    hn::Store(round_pair(at[0], at[1]), words, to);
    hn::Store(round_pair(at[2], at[3]), words, to + panel_width);
  }
}

template <bool depth_runs_down, typename T>
HWY_INLINE void gather_unit(const T* from, int64_t stride, int32_t* to)
  requires(!depth_runs_down && sizeof(T) < sizeof(float))
{
  WordFloats pairs[4];
  load_pairs(word_floats, from, stride, pairs);
  TRIAX_UNROLLED for (int pair = 0; pair < 4; ++pair) {
    hn::Store(as_words(pairs[pair]), words, to + pair * panel_width);
  }
}

// The unit at (row, col), which reaches past the edge of `in`.
template <typename T, bool depth_runs_down>
HWY_NOINLINE void gather_padded(const Tensor& in, int64_t row, int64_t col, int32_t* to) {
  constexpr int64_t rows = depth_runs_down ? depth_unit : word_lanes;
  constexpr int64_t cols = depth_runs_down ? word_lanes : depth_unit;
  T padded[rows][cols] = {};
  for (int64_t i = 0; i < std::min(rows, in.rows - row) && col < in.cols; ++i) {
    std::copy_n(in.row<T>(row + i) + col, std::min(cols, in.cols - col), padded[i]);
  }
  gather_unit<depth_runs_down>(padded[0], cols, to);
}

// Fills the panels' lines of pairs, reading `in` in the order of its rows.
template <typename T, bool depth_runs_down>
HWY_NOINLINE void gather(const Tensor in, int32_t* panels) {
  constexpr int64_t unit_rows = depth_runs_down ? depth_unit : word_lanes;
  constexpr int64_t unit_cols = depth_runs_down ? word_lanes : depth_unit;
  const int64_t rows = round_up(in.rows, depth_runs_down ? depth_unit : panel_width);
  const int64_t cols = round_up(in.cols, depth_runs_down ? panel_width : depth_unit);
  const int64_t panel_size = words_in_panel(depth_runs_down ? rows : cols);
  for (int64_t row = 0; row < rows; row += unit_rows) {
    const int64_t whole_cols = row + unit_rows <= in.rows ? in.cols - unit_cols + 1 : 0;
    for (int64_t col = 0; col < cols; col += unit_cols) {
      const auto lane = static_cast<uint64_t>(depth_runs_down ? col : row);
      int32_t* to = panels + lane / panel_width * panel_size + lane % panel_width +
                    first_pair_line + (depth_runs_down ? row : col) * (panel_width / 2);
      if (col < whole_cols) {
        gather_unit<depth_runs_down>(in.row<T>(row) + col, in.stride, to);
      } else {
        gather_padded<T, depth_runs_down>(in, row, col, to);
      }
    }
  }
}

// What a scale is chosen from. Pair i of the depth is added to partial sum i % word_lanes, and
// these are added up in order.
struct Magnitudes {
  Words largest;  // as two bf16 values
  WordFloats squares;
};

HWY_INLINE Words larger_halves(Words a, Words b) {
  return hn::BitCast(words, hn::Max(hn::BitCast(word_halves, a), hn::BitCast(word_halves, b)));
}

HWY_INLINE void measure_pair(Words pair, Words& largest, WordFloats& squares) {
  largest = larger_halves(largest, hn::And(pair, splat_word(0x7fff7fff)));
  const WordFloats even = as_floats(hn::ShiftLeft<16>(pair));
  const WordFloats odd = as_floats(pair);  // a little too large, which is safe
  squares = hn::MulAdd(even, even, hn::MulAdd(odd, odd, squares));
}

// For each lane of a panel of bf16 pairs.
HWY_INLINE Magnitudes measure_lanes(const int32_t* pairs, int64_t lines) {
  Words largest = splat_word(0);
  WordFloats squares[word_lanes];
  TRIAX_UNROLLED for (WordFloats& sum : squares) sum = splat_float(0);
  for (int64_t line = 0; line < lines; line += word_lanes) {
    TRIAX_UNROLLED for (int i = 0; i < word_lanes; ++i) {
      if (i % 4 == 0 && line + i == lines) break;
      measure_pair(hn::Load(words, pairs + (line + i) * panel_width), largest, squares[i]);
    }
  }
  TRIAX_UNROLLED for (int i = 1; i < word_lanes; ++i) squares[0] = hn::Add(squares[0], squares[i]);
  return {largest, squares[0]};
}

// It is NaN where a value is not finite.
HWY_INLINE WordFloats scale_for(const Magnitudes& found) {
  const WordFloats largest = as_floats(
      hn::Max(hn::ShiftLeft<16>(found.largest), join_halves(found.largest, splat_word(0))));
  // Both bounds are in units of the scale. Where squares overflow or vanish, the largest value
  // bounds the norm.
  constexpr float most_norm = 46'000;
  const WordFloats widest = hn::Mul(largest, splat_float(16 / most_norm));
  static_assert(scaled_depth <= 16 * 16);
  const WordFloats norm =
      hn::IfThenElse(hn::Lt(largest, splat_float(0x1p-50F)), widest,
                     hn::Min(hn::Mul(hn::Sqrt(found.squares), splat_float(1 / most_norm)), widest));
  const WordFloats least = hn::Max(norm, hn::Mul(largest, splat_float(0x1p-14F)));
  const Words power =
      hn::Add(hn::And(as_words(least), splat_word(0x7f800000)), splat_word(1 << 23));
  return hn::MulAdd(largest, splat_float(0), as_floats(power));
}

HWY_INLINE WordFloats inverse_of(WordFloats scale) {
  return as_floats(hn::Sub(splat_word(254 << 23), as_words(scale)));
}

HWY_INLINE Words quantize_pair(Words pair, WordFloats inverse) {
  // A sum with this has the nearest integer in its lowest bits.
  const WordFloats shifter = splat_float(0x1.8p23F);
  const WordFloats even = hn::MulAdd(as_floats(hn::ShiftLeft<16>(pair)), inverse, shifter);
  const WordFloats odd =
      hn::MulAdd(as_floats(hn::And(pair, splat_word(-0x10000))), inverse, shifter);
  return join_halves(hn::ShiftLeft<16>(as_words(odd)), as_words(even));
}

// Replaces a panel's bf16 values by integers and their scales.
HWY_NOINLINE void quantize_panel(int32_t* panel, int64_t depth) {
  const int64_t lines = round_up(depth, depth_unit) / 2;
  for (int32_t* lane = panel; lane < panel + panel_width; lane += word_lanes) {
    int32_t* const pairs = lane + first_pair_line;
    const WordFloats scale = scale_for(measure_lanes(pairs, lines));
    hn::Store(as_words(scale), words, lane + scale_line);
    const WordFloats inverse = inverse_of(scale);
    _Pragma("GCC unroll 4") for (int64_t line = 0; line < lines; ++line) {
      int32_t* const at = pairs + line * panel_width;
      hn::Store(quantize_pair(hn::Load(words, at), inverse), words, at);
    }
  }
}

// Each lane's own part of the terms that Winograd's product adds beyond the dot product, negated.
HWY_NOINLINE void set_corrections(int32_t* panel, int64_t depth) {
  if (has_vnni) return;
  const int32_t* const end = panel + words_in_panel(depth);
  for (int32_t* lane = panel; lane < panel + panel_width; lane += word_lanes) {
    Words total = splat_word(0);
    for (const int32_t* at = lane + first_pair_line; at < end; at += 4 * panel_width) {
      TRIAX_UNROLLED for (int line = 0; line < 4; line += 2) {
        total = hn::Sub(total, multiply_pairs(hn::Load(words, at + line * panel_width),
                                              hn::Load(words, at + (line + 1) * panel_width)));
      }
    }
    hn::Store(total, words, lane + correction_line);
  }
}

// Fills the panels with pairs of bf16, and calls finish(panel, depth) for each.
template <typename Finish>
void fill_panels(const Tensor& in, bool depth_runs_down, int32_t* panels, const Finish& finish) {
  const int64_t depth = depth_runs_down ? in.rows : in.cols;
  const int64_t width = depth_runs_down ? in.cols : in.rows;
  with_type_of(in, [&]<typename T>(T) {
    if (depth_runs_down) gather<T, true>(in, panels);
    for (int64_t first = 0; first < width; first += panel_width, panels += words_in_panel(depth)) {
      if (!depth_runs_down) {
        gather<T, false>(in.slice_rows(first, std::min(panel_width, width - first)), panels);
      }
      finish(panels, depth);
    }
  });
}

void quantize_panels(const Tensor& in, bool depth_runs_down, int32_t* panels) {
  fill_panels(in, depth_runs_down, panels, [](int32_t* panel, int64_t depth) {
    quantize_panel(panel, depth);
    set_corrections(panel, depth);
  });
}

// For int8 rows that have their scales, [rows, 1], already.
void widen_panels(const Tensor& in, const Tensor& scales, int32_t* panels) {
  for (int64_t first = 0; first < in.rows; first += panel_width) {
    const int64_t count = std::min(panel_width, in.rows - first);
    gather<int8_t, false>(in.slice_rows(first, count), panels);
    for (int64_t i = 0; i < panel_width; ++i) {
      panels[scale_line + i] =
          i < count ? std::bit_cast<int32_t>(*scales.row<float>(first + i)) : 0;
    }
    set_corrections(panels, in.cols);
    panels += words_in_panel(in.cols);
  }
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
