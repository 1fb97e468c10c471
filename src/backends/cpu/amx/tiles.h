// Intel's tile instructions, and the one loop that all of triax's AMX code multiplies with.
//
// A patch of a result is 32 × 32 floats in tile registers 0 to 3. Each step along the depth takes a
// Square of either operand. The instructions are written as assembly, because GCC 12's intrinsics
// do not tell the compiler which memory they touch.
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

#include "backends/cpu/amx/amx.h"

#define TRIAX_AMX __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")))
#define TRIAX_AMX_INLINE TRIAX_AMX __attribute__((always_inline)) inline
#define TRIAX_AMX_UNROLLED _Pragma("GCC unroll 16")

namespace triax::cpu::amx {

constexpr int64_t half = side / 2;

// 32 × 32 bf16 values as two tiles. Of a left operand, lines[h][r] is row 16h + r. Of a right one,
// lines[h][r] has rows 2r and 2r + 1 of columns 16h to 16h + 15, column by column.
struct alignas(64) Square {
  __m512i lines[2][half];
};

struct alignas(64) Patch {
  float rows[side][side];
};

// The calling thread may use the tile registers within this scope.
class TileScope {
 public:
  TileScope() {
    alignas(64) uint8_t layout[64] = {1};  // palette 1
    for (int tile = 0; tile < 8; ++tile) {
      layout[16 + 2 * tile] = 64;  // bytes in a row
      layout[48 + tile] = half;    // rows
    }
    asm volatile("ldtilecfg %0" : : "m"(layout));
  }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
  // Else each switch of threads saves 8 KiB of registers.
  ~TileScope() { asm volatile("tilerelease"); }
};

template <int tile>
TRIAX_AMX_INLINE void load_tile(const void* from, int64_t stride = 64) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

// For data that is read once, and should not push the rest out of the L1 cache.
template <int tile>
TRIAX_AMX_INLINE void stream_tile(const void* from, int64_t stride = 64) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

// One of the patch's four tiles takes one step.
template <int tile, bool is_first, bool is_last>
TRIAX_AMX_INLINE void advance_quarter(const Patch* start, Patch& out) {
  constexpr int64_t row = tile % 2 * half;
  constexpr int64_t col = tile / 2 * half;
  constexpr int64_t stride = sizeof out.rows[0];
  if (is_first && start != nullptr) stream_tile<tile>(&start->rows[row][col], stride);
  if (is_first && start == nullptr) asm volatile("tilezero %%tmm%c0" : : "i"(tile));
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
               :
               : "i"(tile), "i"(4 + tile % 2), "i"(6 + tile / 2));
  if (is_last) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(&out.rows[row][col]), "r"(stride), "i"(tile)
                 : "memory");
  }
}

// Tile registers are not renamed, so each load and store stands as far as it can from the
// instruction that it would wait for.
template <bool is_first, bool is_last>
TRIAX_AMX_INLINE void advance(const Square& left, const Square& right, const Patch* start,
                              Patch& out) {
  stream_tile<6>(right.lines[0]);
  load_tile<4>(left.lines[0]);
  advance_quarter<0, is_first, is_last>(start, out);
  load_tile<5>(left.lines[1]);
  advance_quarter<1, is_first, is_last>(start, out);
  stream_tile<7>(right.lines[1]);
  advance_quarter<2, is_first, is_last>(start, out);
  advance_quarter<3, is_first, is_last>(start, out);
}

struct NoWork {
  void operator()() const {}
};

// out = start + left · right over `steps` squares, at least one. `start` may be null or `out`.
// meanwhile() is called after each step but the last, for work that can overlap with the tiles'.
template <typename Work = NoWork>
TRIAX_AMX_INLINE void multiply_patch(const Square* left, const Square* right, int64_t steps,
                                     const Patch* start, Patch& out, Work&& meanwhile = {}) {
  if (steps == 1) return advance<true, true>(*left, *right, start, out);
  advance<true, false>(*left, *right, start, out);
  for (int64_t step = 1; meanwhile(), step < steps - 1; ++step) {
    advance<false, false>(left[step], right[step], start, out);
  }
  advance<false, true>(left[steps - 1], right[steps - 1], start, out);
}

// Of 16 × 16 words.
TRIAX_AMX_INLINE void transpose_words(__m512i (&rows)[half]) {
  __m512i mixed[half];
  TRIAX_AMX_UNROLLED for (int i = 0; i < half; i += 2) {
    mixed[i] = _mm512_unpacklo_epi32(rows[i], rows[i + 1]);
    mixed[i + 1] = _mm512_unpackhi_epi32(rows[i], rows[i + 1]);
  }
  TRIAX_AMX_UNROLLED for (int i = 0; i < half; i += 4) {
    rows[i] = _mm512_unpacklo_epi64(mixed[i], mixed[i + 2]);
    rows[i + 1] = _mm512_unpackhi_epi64(mixed[i], mixed[i + 2]);
    rows[i + 2] = _mm512_unpacklo_epi64(mixed[i + 1], mixed[i + 3]);
    rows[i + 3] = _mm512_unpackhi_epi64(mixed[i + 1], mixed[i + 3]);
  }
  TRIAX_AMX_UNROLLED for (int i = 0; i < 8; ++i) {
    const int at = i / 4 * 8 + i % 4;
    mixed[at] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0x88);
    mixed[at + 4] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0xdd);
  }
  TRIAX_AMX_UNROLLED for (int i = 0; i < 8; ++i) {
    rows[i] = _mm512_shuffle_i32x4(mixed[i], mixed[i + 8], 0x88);
    rows[i + 8] = _mm512_shuffle_i32x4(mixed[i], mixed[i + 8], 0xdd);
  }
}

// 32 values rounded to bf16, those of `low` first.
TRIAX_AMX_INLINE __m512i narrow(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

// A bit for each of the first `count` of 32 values.
inline __mmask32 first_lanes(int64_t count) {
  return count >= side ? ~__mmask32{0} : (__mmask32{1} << count) - 1;
}

}  // namespace triax::cpu::amx
