// What both passes of attention share.
//
// A tile of scores has a key in each row and a query in each column, so a softmax runs down the
// lanes. Its weights go straight into the packed blocks that the next product reads.
#pragma once

#include <optional>

#include "runtime/backends/cpu/packed/microkernel.h"

namespace triax::runtime::cpu::packed {

template <typename T>
T* take(BumpAllocator& memory, int64_t count) {
  return reinterpret_cast<T*>(memory.take_floats(count * (sizeof(T) / sizeof(float))));
}

// How many packed blocks span the width of a head.
inline int64_t head_steps(const Attention& op) { return ceil_div(op.head_size, side); }

// One head of k or v as a left operand, packed a tile of keys at a time as they are asked for.
class PackedKeys {
 public:
  PackedKeys(const Attention& op, const Tensor& like_k, bool transposed, int64_t tile_keys,
             BumpAllocator& memory);

  void select(const HeadGroup& group);

  // Not transposed: the panel of the 32 keys from `key`. Transposed: the panel of the 32 columns
  // from `col`, from `key` to the end of its tile.
  const PackedBlock* panel(int64_t key, int64_t col = 0);

 private:
  const Attention& op_;
  Tensor whole_;
  bool transposed_;
  int64_t tile_keys_;
  PackedBlock* blocks_;
  Tensor is_packed_;  // int32, for each tile
  std::optional<HeadGroup> group_;
  Range readable_;
};

// The scores, before scaling, of the 32 keys from `key`. Those that are not seen are -infinity.
void compute_scores(Unit unit, const QueryBlock& queries, int64_t key, const PackedBlock* k,
                    const PackedBlock* q, int64_t steps, AccumulatorTile& scores);

// Rounds tiles of [32 of a head's columns, 32 queries] into `out`, [queries, head_size], each
// query multiplied by its factor.
void unpack_transposed(const AccumulatorTile* tiles, const float* factors, const Tensor& out);

// 2^x within 4e-6 of its size. It is exactly 1 at 0 and 0 at -infinity, and keeps NaN.
TRIAX_BF16_INLINE __m512 power_of_two(__m512 x) {
  const __m512 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  __m512 series = _mm512_set1_ps(0.013426684F);
  for (const float coefficient : {0.05224247F, 0.24128021F, 0.69304484F, 1.0F}) {
    series = _mm512_fmadd_ps(series, fraction, _mm512_set1_ps(coefficient));
  }
  return _mm512_scalef_ps(series, x);
}

// A line of a right operand from two of its rows. Ties round away from zero, which takes fewer
// instructions.
TRIAX_BF16_INLINE __m512i pair_up(__m512 even, __m512 odd) {
  const __m512i rounding = _mm512_set1_epi32(0x8000);
  const __m512i low = _mm512_add_epi32(_mm512_castps_si512(even), rounding);
  const __m512i high = _mm512_add_epi32(_mm512_castps_si512(odd), rounding);
  return _mm512_mask_blend_epi16(0x55555555, high, _mm512_srli_epi32(low, 16));
}

}  // namespace triax::runtime::cpu::packed
