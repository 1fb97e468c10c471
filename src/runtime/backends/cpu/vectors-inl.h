// What all vector kernels share: loads and stores of both types at any length, and the exponential.
// Like every *-inl.h file it is a part of kernels.cpp, and has no include guard.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, widest_vector>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr hn::RebindToSigned<Floats> integers;
constexpr int64_t lanes = hn::MaxLanes(floats);

constexpr int64_t cache_line = 64;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float log2_e = std::numbers::log2e_v<float>;

// The attributes of a lambda that computes with vectors.
#define TRIAX_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))

#define TRIAX_UNROLLED _Pragma("GCC unroll 16")

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }
HWY_INLINE float sum_of_lanes(Vector v) { return hn::GetLane(hn::SumOfLanes(floats, v)); }

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const float* from) {
  return hn::LoadU(tag, from);
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const Bf16* from) {
  const auto halves = hn::LoadU(hn::Rebind<int16_t, Tag>(), reinterpret_cast<const int16_t*>(from));
  return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToSigned<Tag>(), halves)));
}

template <typename Tag>
HWY_INLINE void store_as(Tag tag, hn::Vec<Tag> values, float* to) {
  hn::StoreU(values, tag, to);
}

// Rounds as to_bf16() does; Highway's own conversion truncates.
template <typename Tag>
HWY_INLINE void store_as(Tag tag, hn::Vec<Tag> values, Bf16* to) {
  const hn::RebindToUnsigned<Tag> words;
  const hn::Rebind<int16_t, Tag> halves;
  const auto bits = hn::BitCast(words, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(words, 0x7fff)), odd);
  const auto quiet = hn::Or(bits, hn::Set(words, 0x400000));
  const auto chosen =
      hn::IfThenElse(hn::IsNaN(values), hn::BitCast(tag, quiet), hn::BitCast(tag, rounded));
  const auto upper = hn::ShiftRight<16>(hn::BitCast(hn::RebindToSigned<Tag>(), chosen));
  hn::StoreU(hn::DemoteTo(halves, upper), halves, reinterpret_cast<int16_t*>(to));
}

// The result of arithmetic, which is never denormal. The instruction would make those zero.
template <typename T>
HWY_INLINE void store_result(Vector values, T* to) {
#if HWY_TARGET == HWY_AVX3_DL
  if constexpr (std::is_same_v<T, Bf16>) {
    __m256i rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(values.raw));
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), rounded);
  }
#endif
  store_as(floats, values, to);
}

#if HWY_TARGET != HWY_SCALAR
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_halves(Tag tag, const Bf16* from) {
  return hn::LoadU(tag, reinterpret_cast<const int16_t*>(from));
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_halves(Tag tag, const int8_t* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<int8_t, Tag>(), from));
}

// four_of(row), four_of(row + 4) and so on, side by side.
template <typename Tag, typename Load>
HWY_INLINE hn::Vec<Tag> every_fourth_row(Tag tag, const Load& four_of, int64_t row) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return four_of(row);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, every_fourth_row(half, four_of, row + hn::MaxLanes(half)),
                       every_fourth_row(half, four_of, row));
  }
}

// Lane r of columns[c] = value c of four_of(r).
template <typename Tag, typename Load>
HWY_INLINE void transpose_rows(Tag tag, const Load& four_of, hn::Vec<Tag> (&columns)[4]) {
  hn::Vec<Tag> rows[4];
  TRIAX_UNROLLED for (int i = 0; i < 4; ++i) rows[i] = every_fourth_row(tag, four_of, i);
  const auto left02 = hn::InterleaveLower(tag, rows[0], rows[2]);
  const auto left13 = hn::InterleaveLower(tag, rows[1], rows[3]);
  const auto right02 = hn::InterleaveUpper(tag, rows[0], rows[2]);
  const auto right13 = hn::InterleaveUpper(tag, rows[1], rows[3]);
  columns[0] = hn::InterleaveLower(tag, left02, left13);
  columns[1] = hn::InterleaveUpper(tag, left02, left13);
  columns[2] = hn::InterleaveLower(tag, right02, right13);
  columns[3] = hn::InterleaveUpper(tag, right02, right13);
}

// Eight columns of a matrix, with a row in each lane and two 16-bit values in each word. int8
// values are widened.
template <typename Tag, typename T>
HWY_INLINE void load_pairs(Tag tag, const T* from, int64_t stride, hn::Vec<Tag> (&pairs)[4]) {
  const auto four_of = [=](int64_t row) TRIAX_VECTOR_LAMBDA {
    return hn::BitCast(hn::Full128<float>(),
                       load_halves(hn::Full128<int16_t>(), from + row * stride));
  };
  transpose_rows(tag, four_of, pairs);
}
#endif

// Four columns of a matrix, with a row in each lane.
template <typename Tag, typename T>
HWY_INLINE void load_columns(Tag tag, const T* from, [[maybe_unused]] int64_t stride,
                             hn::Vec<Tag> (&columns)[4]) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) columns[i] = load_as(tag, from + i);
#else
  const auto four_of = [=](int64_t row) TRIAX_VECTOR_LAMBDA {
    return load_as(hn::Full128<float>(), from + row * stride);
  };
  transpose_rows(tag, four_of, columns);
#endif
}

// A position in a row at which a whole vector is left.
struct Whole {
  int64_t index;

  template <typename T>
  HWY_INLINE Vector load(const T* row) const {
    return load_as(floats, row + index);
  }

  template <typename T>
  HWY_INLINE void store(Vector values, T* row) const {
    store_result(values, row + index);
  }

  HWY_INLINE Vector keep(Vector values, Vector) const { return values; }
};

// The end of a row. It touches no memory beyond, and loads zeros in the spare lanes.
struct Partial {
  int64_t index;
  int64_t count;

  template <typename T>
  HWY_INLINE Vector load(const T* row) const {
    T padded[lanes] = {};
    std::memcpy(padded, row + index, count * sizeof(T));
    return load_as(floats, padded);
  }

  template <typename T>
  HWY_INLINE void store(Vector values, T* row) const {
    T padded[lanes];
    store_result(values, padded);
    std::memcpy(row + index, padded, count * sizeof(T));
  }

  // Puts `spare` in the spare lanes.
  HWY_INLINE Vector keep(Vector values, Vector spare) const {
    return hn::IfThenElse(hn::FirstN(floats, count), values, spare);
  }
};

// Calls body(at) for each vector of the columns, with a Whole or, last, a Partial.
template <typename Body>
HWY_INLINE void for_vectors(Range cols, const Body& body) {
  int64_t index = cols.begin;
  for (; index + lanes <= cols.end; index += lanes) body(Whole{index});
  if constexpr (lanes > 1) {
    if (index < cols.end) body(Partial{index, cols.end - index});
  }
}

// Calls body(T()) with the C++ type of the tensor's elements.
template <typename Body>
HWY_INLINE void with_type_of(const Tensor& tensor, const Body& body) {
  if (tensor.dtype == DType::bf16) {
    body(Bf16{});
  } else {
    body(float{});
  }
}

HWY_INLINE float widen(float value) { return value; }
HWY_INLINE float widen(Bf16 value) { return to_float(value); }
HWY_INLINE void put(float value, float* to) { *to = value; }
HWY_INLINE void put(float value, Bf16* to) { *to = to_bf16(value); }

// 2^x for x below 127, within 2e-7 of its size; exactly 1 at 0, and 0 below -100, where products
// with it would soon be denormal. Unlike Highway's Exp it keeps NaN.
HWY_INLINE Vector power_of_two(Vector x) {
  // The sum has the nearest integer to x, plus the exponent's bias, in its lowest bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  const Vector shifted = hn::Add(x, shifter);
  const Vector fraction = hn::Sub(x, hn::Sub(shifted, shifter));
  const Vector scale = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(integers, shifted)));
  Vector series = hn::MulAdd(splat(0.0013264727F), fraction, splat(0.009671513F));
  series = hn::MulAdd(series, fraction, splat(0.055507336F));
  series = hn::MulAdd(series, fraction, splat(0.24022242F));
  series = hn::MulAdd(series, fraction, splat(0.693147F));
  series = hn::MulAdd(series, fraction, splat(1));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-100)), hn::Mul(series, scale));
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
