#include "base/arithmetic.h"
#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {
namespace {

// Each of these packs the 32 × 32 values at `from`.
using PackBlock = void (*)(const Bf16* from, int64_t stride, PackedBlock& to);

TRIAX_BF16_INLINE void plain_left(const Bf16* from, int64_t stride, PackedBlock& to) {
  for (auto& tile : to.lines) {
    TRIAX_UNROLLED for (int i = 0; i < half; ++i, from += stride) {
      tile[i] = _mm512_loadu_si512(from);
    }
  }
}

TRIAX_BF16_INLINE void transposed_left(const Bf16* from, int64_t stride, PackedBlock& to) {
  // Unpacking pairs up two rows in columns 0 to 3, or 4 to 7, of every eight.
  TRIAX_UNROLLED for (int upper = 0; upper < 2; ++upper) {
    __m512i pairs[half];
    const Bf16* row = from;
    TRIAX_UNROLLED for (int i = 0; i < half; ++i, row += 2 * stride) {
      const __m512i even = _mm512_loadu_si512(row);
      const __m512i odd = _mm512_loadu_si512(row + stride);
      pairs[i] = upper == 0 ? _mm512_unpacklo_epi16(even, odd) : _mm512_unpackhi_epi16(even, odd);
    }
    transpose_words(pairs);
    TRIAX_UNROLLED for (int i = 0; i < half; ++i) {
      const int col = i / 4 * 8 + upper * 4 + i % 4;
      to.lines[col / half][col % half] = pairs[i];
    }
  }
}

TRIAX_BF16_INLINE void plain_right(const Bf16* from, int64_t stride, PackedBlock& to) {
  const __m512i order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);  // which unpacking undoes
  TRIAX_UNROLLED for (int i = 0; i < half; ++i, from += 2 * stride) {
    const __m512i even = _mm512_permutexvar_epi64(order, _mm512_loadu_si512(from));
    const __m512i odd = _mm512_permutexvar_epi64(order, _mm512_loadu_si512(from + stride));
    to.lines[0][i] = _mm512_unpacklo_epi16(even, odd);
    to.lines[1][i] = _mm512_unpackhi_epi16(even, odd);
  }
}

TRIAX_BF16_INLINE void transposed_right(const Bf16* from, int64_t stride, PackedBlock& to) {
  for (auto& tile : to.lines) {
    __m512i rows[half];
    TRIAX_UNROLLED for (int i = 0; i < half; ++i, from += stride) {
      rows[i] = _mm512_loadu_si512(from);
    }
    transpose_words(rows);
    TRIAX_UNROLLED for (int i = 0; i < half; ++i) tile[i] = rows[i];
  }
}

// Copies the top left 32 × 32 values of `in`, with zeros where it is smaller.
TRIAX_BF16 void pad_block(const Tensor& in, __m512i (&padded)[side]) {
  const __mmask32 cols = first_lanes(in.cols);
  for (int64_t row = 0; row < side; ++row) {
    padded[row] =
        row < in.rows ? _mm512_maskz_loadu_epi16(cols, in.row<Bf16>(row)) : _mm512_setzero_si512();
  }
}

template <PackBlock pack_block, bool depth_runs_down>
TRIAX_BF16 void pack_blocks(const Tensor in, PackedBlock* panels) {
  const int64_t steps = ceil_div(depth_runs_down ? in.rows : in.cols, side);
  for (int64_t row = 0; row < in.rows; row += side) {
    PackedBlock* to = panels + row / side * (depth_runs_down ? 1 : steps);
    for (int64_t col = 0; col < in.cols; col += side, to += depth_runs_down ? steps : 1) {
      const Bf16* from = in.row<Bf16>(row) + col;
      int64_t stride = in.stride;
      __m512i padded[side];
      if (row + side > in.rows || col + side > in.cols) {
        pad_block(in.slice_rows(row, in.rows - row).slice_cols(col, in.cols - col), padded);
        from = reinterpret_cast<const Bf16*>(padded);
        stride = side;
      }
      pack_block(from, stride, *to);
    }
  }
}

}  // namespace

void pack_left(const Tensor& stored, bool transposed, PackedBlock* panels) {
  if (transposed) return pack_blocks<transposed_left, true>(stored, panels);
  pack_blocks<plain_left, false>(stored, panels);
}

void pack_right(const Tensor& stored, bool transposed, PackedBlock* panels) {
  if (transposed) return pack_blocks<transposed_right, false>(stored, panels);
  pack_blocks<plain_right, true>(stored, panels);
}

}  // namespace triax::runtime::cpu::packed
