#include "runtime/backends/cpu/packed/few_rows.h"

#include "runtime/backends/cpu/packed/microkernel.h"
#include "runtime/backends/cpu/packed/tile_writer.h"

namespace triax::runtime::cpu::packed {
namespace {

// Fetches the rows of b that follow these `half`, in their order and at the pace of the steps.
TRIAX_BF16_INLINE void prefetch_next_rows(const Tensor& b, int64_t step) {
  const Bf16* next = b.row<Bf16>(half) + step * half * side;
  TRIAX_UNROLLED for (int line = 0; line < half; ++line)
      __builtin_prefetch(next + line * side, 0, 2);
}

// Each of these writes `half` columns of a tile, from as many rows of b.
using MultiplyColumns = void (*)(const PackedBlock* a, const Tensor& b, float* out);

// It computes b · aᵀ, since b is stored as AMX wants a left operand. `a` is packed as a right one.
template <int halves>
TRIAX_BF16 void multiply_columns_on_tiles(const PackedBlock* a, const Tensor& b, float* out) {
  asm volatile("tilezero %tmm0; tilezero %tmm2");
  for (int64_t step = 0; step < b.cols / side; ++step) {
    prefetch_next_rows(b, step);
    stream_tile<4>(b.row<Bf16>(0) + step * side, b.stride * size_of(b.dtype));
    load_tile<6>(a[step].lines[0]);
    asm volatile("tdpbf16ps %tmm6, %tmm4, %tmm0");
    if (halves == 1) continue;
    load_tile<7>(a[step].lines[1]);
    asm volatile("tdpbf16ps %tmm7, %tmm4, %tmm2");
  }
  __m512i sums[2][half];
  asm volatile("tilestored %%tmm0, (%0,%1,1)" : : "r"(sums[0]), "r"(64L) : "memory");
  if (halves == 2)
    asm volatile("tilestored %%tmm2, (%0,%1,1)" : : "r"(sums[1]), "r"(64L) : "memory");
  for (int i = 0; i < halves; ++i) {
    transpose_words(sums[i]);
    for (const __m512i& row : sums[i]) _mm512_store_si512(std::exchange(out, out + side), row);
  }
}

// It transposes b in registers. `a` is packed as a left operand.
template <int rows>
TRIAX_BF16 void multiply_columns_on_vectors(const PackedBlock* a, const Tensor& b, float* out) {
  __m512 sums[rows];
  TRIAX_UNROLLED for (__m512& sum : sums) sum = _mm512_setzero_ps();
  for (int64_t step = 0; step < b.cols / side; ++step) {
    prefetch_next_rows(b, step);
    __m512i pairs[half];
    TRIAX_UNROLLED for (int i = 0; i < half; ++i) pairs[i] =
        _mm512_loadu_si512(b.row<Bf16>(i) + step * side);
    transpose_words(pairs);
    TRIAX_UNROLLED for (int pair = 0; pair < half; ++pair) {
      TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
        sums[row] = _mm512_dpbf16_ps(sums[row], splat_pair(a[step], row, pair),
                                     reinterpret_cast<__m512bh>(pairs[pair]));
      }
    }
  }
  TRIAX_UNROLLED for (int row = 0; row < rows; ++row) _mm512_store_ps(out + row * side, sums[row]);
}

MultiplyColumns columns_kernel(Unit unit, int64_t rows) {
  if (unit == Unit::tiles)
    return rows <= half ? multiply_columns_on_tiles<1> : multiply_columns_on_tiles<2>;
  if (rows <= 4) return rows == 1 ? multiply_columns_on_vectors<1> : multiply_columns_on_vectors<4>;
  return rows <= 8 ? multiply_columns_on_vectors<8> : multiply_columns_on_vectors<half>;
}

TRIAX_BF16 void multiply_streamed(Unit unit, const Matmul& op, const PackedBlock* a) {
  const TileScope scope(unit);
  const MultiplyColumns multiply_columns = columns_kernel(unit, op.out.rows);
  AccumulatorTile tiles[2];
  TileWriter writer(op, tiles);
  for (int64_t col = 0; col < op.out.cols; col += side) {
    for (const int64_t first : {int64_t{0}, half}) {
      multiply_columns(a, op.b.slice_rows(col + first, half), writer.spare().rows[0] + first);
    }
    writer.start(0, col);
    writer.write(side);
  }
}

}  // namespace

bool has_few_rows(Unit unit, const Matmul& op) {
  return op.out.rows <= (unit == Unit::tiles ? side : half) && op.transpose_b && !op.transpose_a &&
         op.depth() % side == 0;
}

void multiply_few_rows(Unit unit, const Matmul& op, Scratch& scratch) {
  auto* const a = scratch.reserve<PackedBlock>(op.depth() / side);
  unit == Unit::tiles ? pack_right(op.a, true, a) : pack_left(op.a, false, a);
  multiply_streamed(unit, op, a);
}

}  // namespace triax::runtime::cpu::packed
