// The last step of a bf16 product: the bias or the earlier result, and the rounding.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {

// Moves a finished tile to the result a few rows at a time, while the next one is multiplied.
class TileWriter {
 public:
  TileWriter(const Matmul& op, AccumulatorTile* two_tiles)
      : out_(op.out),
        bias_(op.bias),
        accumulates_(op.accumulate),
        tile_(two_tiles),
        spare_(two_tiles + 1) {}

  // The buffer for the tile that is multiplied next.
  AccumulatorTile& spare() const { return *spare_; }

  TRIAX_BF16_INLINE void start(int64_t row, int64_t col) {
    std::swap(tile_, spare_);
    next_ = 0;
    rows_ = std::min(side, out_.rows - row);
    cols_ = first_lanes(out_.cols - col);
    to_ = out_.slice_rows(row, rows_).slice_cols(col, 1).data;
    low_ = high_ = _mm512_setzero_ps();
    if (bias_) load_addend(bias_.row<Bf16>(0) + col);
  }

  TRIAX_BF16_INLINE void write(int64_t rows) {
    const int64_t stride = out_.stride * size_of(out_.dtype);
    for (const int64_t end = std::min(rows_, next_ + rows); next_ < end; ++next_, to_ += stride) {
      if (accumulates_ && out_.dtype == DType::bf16) {
        load_addend(to_);
      } else if (accumulates_) {
        low_ = _mm512_maskz_loadu_ps(cols_, to_);
        high_ = _mm512_maskz_loadu_ps(cols_ >> half, to_ + sizeof low_);
      }
      const __m512 low = _mm512_add_ps(_mm512_load_ps(tile_->rows[next_]), low_);
      const __m512 high = _mm512_add_ps(_mm512_load_ps(tile_->rows[next_] + half), high_);
      if (out_.dtype == DType::bf16) {
        _mm512_mask_storeu_epi16(to_, cols_, narrow(low, high));
      } else {
        _mm512_mask_storeu_ps(to_, cols_, low);
        _mm512_mask_storeu_ps(to_ + sizeof low, cols_ >> half, high);
      }
    }
  }

 private:
  TRIAX_BF16_INLINE static __m512 widened(__m256i values) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(values), 16));
  }

  TRIAX_BF16_INLINE void load_addend(const void* bf16_row) {
    const __m512i values = _mm512_maskz_loadu_epi16(cols_, bf16_row);
    low_ = widened(_mm512_castsi512_si256(values));
    high_ = widened(_mm512_extracti64x4_epi64(values, 1));
  }

  __m512 low_{};  // the bias or the old result, which is added to a row
  __m512 high_{};
  Tensor out_;
  Tensor bias_;
  bool accumulates_;
  AccumulatorTile* tile_;
  AccumulatorTile* spare_;
  std::byte* to_ = nullptr;
  int64_t next_ = 0;
  int64_t rows_ = 0;
  __mmask32 cols_ = 0;
};

}  // namespace triax::runtime::cpu::packed
