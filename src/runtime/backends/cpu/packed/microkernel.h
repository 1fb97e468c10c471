// The microkernel of all bf16 products. Each step along the depth multiplies one packed block of
// each operand, and adds the result to an accumulator tile of 32 × 32 floats.
//
// Under AMX the sums are in tile registers 0 to 3. Those instructions are written as assembly,
// because GCC 12's intrinsics do not tell the compiler which memory they touch.
#pragma once

#include <cstring>
#include <initializer_list>

#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {

// The calling thread may use the tile registers within this scope.
class TileScope {
 public:
  explicit TileScope(Unit unit) : has_tiles_(unit == Unit::tiles) {
    if (!has_tiles_) return;
    alignas(64) uint8_t layout[64] = {1};  // palette 1
    for (int tile = 0; tile < 8; ++tile) {
      layout[16 + 2 * tile] = 64;  // bytes in a row
      layout[48 + tile] = half;    // rows
    }
    asm volatile("ldtilecfg %0" : : "m"(layout));
  }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
  // Without the release, each context switch would save 8 KiB of registers.
  ~TileScope() {
    if (has_tiles_) asm volatile("tilerelease");
  }

 private:
  bool has_tiles_;
};

template <int tile>
TRIAX_BF16_INLINE void load_tile(const void* from, int64_t stride = 64) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

// For data that is read once, and should not push the rest out of the L1 cache.
template <int tile>
TRIAX_BF16_INLINE void stream_tile(const void* from, int64_t stride = 64) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

// One step for the quarter of the sums that is in register `tile`.
template <int tile, bool is_first, bool is_last>
TRIAX_BF16_INLINE void advance_quarter(const AccumulatorTile* start, AccumulatorTile& out) {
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
TRIAX_BF16_INLINE void advance(const PackedBlock& left, const PackedBlock& right,
                               const AccumulatorTile* start, AccumulatorTile& out) {
  stream_tile<6>(right.lines[0]);
  load_tile<4>(left.lines[0]);
  advance_quarter<0, is_first, is_last>(start, out);
  load_tile<5>(left.lines[1]);
  advance_quarter<1, is_first, is_last>(start, out);
  stream_tile<7>(right.lines[1]);
  advance_quarter<2, is_first, is_last>(start, out);
  advance_quarter<3, is_first, is_last>(start, out);
}

// Two values of a row of a left operand, in every lane.
TRIAX_BF16_INLINE __m512bh splat_pair(const PackedBlock& left, int64_t row, int64_t pair) {
  int32_t bits = 0;
  const auto* bytes = reinterpret_cast<const char*>(&left);
  std::memcpy(&bits, bytes + row * sizeof(__m512i) + pair * sizeof bits, sizeof bits);
  return reinterpret_cast<__m512bh>(_mm512_set1_epi32(bits));
}

// `rows` rows of the tile, in vector registers. Each is two chains of sums, and a dozen chains hide
// the instruction's latency.
template <int rows, typename Work>
TRIAX_BF16_INLINE void multiply_rows(int first, const PackedBlock* left, const PackedBlock* right,
                                     int64_t steps, const AccumulatorTile* start,
                                     AccumulatorTile& out, const Work& after_step) {
  __m512 sums[rows][2];
  TRIAX_UNROLLED for (int i = 0; i < 2 * rows; ++i) {
    sums[i / 2][i % 2] = start != nullptr
                             ? _mm512_load_ps(start->rows[first + i / 2] + i % 2 * half)
                             : _mm512_setzero_ps();
  }
  for (int64_t step = 0; step < steps; ++step) {
    _Pragma("GCC unroll 4") for (int pair = 0; pair < half; ++pair) {
      const auto low = reinterpret_cast<__m512bh>(right[step].lines[0][pair]);
      const auto high = reinterpret_cast<__m512bh>(right[step].lines[1][pair]);
      TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
        const __m512bh factor = splat_pair(left[step], first + row, pair);
        sums[row][0] = _mm512_dpbf16_ps(sums[row][0], factor, low);
        sums[row][1] = _mm512_dpbf16_ps(sums[row][1], factor, high);
      }
    }
    after_step();
  }
  TRIAX_UNROLLED for (int i = 0; i < 2 * rows; ++i) {
    _mm512_store_ps(out.rows[first + i / 2] + i % 2 * half, sums[i / 2][i % 2]);
  }
}

template <typename Work>
TRIAX_BF16_INLINE void multiply_on_vectors(const PackedBlock* left, const PackedBlock* right,
                                           int64_t steps, const AccumulatorTile* start,
                                           AccumulatorTile& out, Work& meanwhile) {
  int thirds = 0;
  const auto after_step = [&]() TRIAX_BF16 __attribute__((always_inline)) {
    if (++thirds % 3 == 0) meanwhile();
  };
  for (const int first : {0, 11}) {
    multiply_rows<11>(first, left, right, steps, start, out, after_step);
  }
  multiply_rows<10>(22, left, right, steps, start, out, after_step);
}

struct NoWork {
  void operator()() const {}
};

// out = start + left · right over `steps` blocks, at least one. `start` may be null or `out`.
// meanwhile() is called at least steps - 1 times, for work that can overlap with the products.
template <typename Work = NoWork>
TRIAX_BF16_INLINE void multiply_blocks(Unit unit, const PackedBlock* left, const PackedBlock* right,
                                       int64_t steps, const AccumulatorTile* start,
                                       AccumulatorTile& out, Work&& meanwhile = {}) {
  if (unit == Unit::vectors) return multiply_on_vectors(left, right, steps, start, out, meanwhile);
  if (steps == 1) return advance<true, true>(*left, *right, start, out);
  advance<true, false>(*left, *right, start, out);
  for (int64_t step = 1; meanwhile(), step < steps - 1; ++step) {
    advance<false, false>(left[step], right[step], start, out);
  }
  advance<false, true>(left[steps - 1], right[steps - 1], start, out);
}

}  // namespace triax::runtime::cpu::packed
