// The two data layouts of the bf16 kernels, packed blocks of operands and tiles of fp32 sums, and
// vector helpers for both.
#pragma once

// GCC 12 warns falsely inside its own intrinsics (GCC bug 105593).
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#pragma GCC diagnostic pop

#include <cstdint>

#include "runtime/backends/cpu/packed/kernels.h"

#define TRIAX_BF16 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")))
#define TRIAX_BF16_INLINE TRIAX_BF16 __attribute__((always_inline)) inline
#define TRIAX_UNROLLED _Pragma("GCC unroll 32")

namespace triax::runtime::cpu::packed {

constexpr int64_t half = side / 2;

// 32 × 32 bf16 values, which fill two AMX registers. In a left operand, lines[h][r] is row 16h + r.
// In a right operand, it interleaves rows 2r and 2r + 1 of columns 16h to 16h + 15 (VNNI order).
struct alignas(64) PackedBlock {
  __m512i lines[2][half];
};

struct alignas(64) AccumulatorTile {
  float rows[side][side];
};

// Copies bf16 matrices into the packed blocks that the microkernel reads.
//
// The result is a run of panels, each for 32 rows of a left operand or 32 columns of a right one,
// and each a run of blocks along the depth. The edges are padded with zeros.
// `stored` is the operand before any transposition.
void pack_left(const Tensor& stored, bool transposed, PackedBlock* panels);
void pack_right(const Tensor& stored, bool transposed, PackedBlock* panels);

// Transposes a 16 × 16 matrix of 32-bit words.
TRIAX_BF16_INLINE void transpose_words(__m512i (&rows)[half]) {
  __m512i mixed[half];
  TRIAX_UNROLLED for (int i = 0; i < half; i += 2) {
    mixed[i] = _mm512_unpacklo_epi32(rows[i], rows[i + 1]);
    mixed[i + 1] = _mm512_unpackhi_epi32(rows[i], rows[i + 1]);
  }
  TRIAX_UNROLLED for (int i = 0; i < half; i += 4) {
    rows[i] = _mm512_unpacklo_epi64(mixed[i], mixed[i + 2]);
    rows[i + 1] = _mm512_unpackhi_epi64(mixed[i], mixed[i + 2]);
    rows[i + 2] = _mm512_unpacklo_epi64(mixed[i + 1], mixed[i + 3]);
    rows[i + 3] = _mm512_unpackhi_epi64(mixed[i + 1], mixed[i + 3]);
  }
  TRIAX_UNROLLED for (int i = 0; i < 8; ++i) {
    const int at = i / 4 * 8 + i % 4;
    mixed[at] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0x88);
    mixed[at + 4] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0xdd);
  }
  TRIAX_UNROLLED for (int i = 0; i < 8; ++i) {
    rows[i] = _mm512_shuffle_i32x4(mixed[i], mixed[i + 8], 0x88);
    rows[i + 8] = _mm512_shuffle_i32x4(mixed[i], mixed[i + 8], 0xdd);
  }
}

// 32 values rounded to bf16, those of `low` first.
TRIAX_BF16_INLINE __m512i narrow(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

// A bit for each of the first `count` of 32 values.
inline __mmask32 first_lanes(int64_t count) {
  return count >= side ? ~__mmask32{0} : (__mmask32{1} << count) - 1;
}

}  // namespace triax::runtime::cpu::packed
