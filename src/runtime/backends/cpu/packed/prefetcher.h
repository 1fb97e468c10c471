// Prefetches a matrix a few cache lines at a time, so that loads overlap with the multiplications.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/tensor.h"

namespace triax::runtime::cpu::packed {

class Prefetcher {
 public:
  Prefetcher() = default;

  // The whole of `matrix` reaches the L2 cache within `calls` calls of advance().
  Prefetcher(const Tensor& matrix, int64_t calls)
      : row_(matrix.data),
        row_bytes_(matrix.cols * size_of(matrix.dtype)),
        stride_(matrix.stride * size_of(matrix.dtype)),
        left_(matrix.rows * ceil_div(row_bytes_, line)),
        per_call_(ceil_div(left_, std::max<int64_t>(calls, 1))) {}

  __attribute__((always_inline)) void advance() {
    int64_t count = std::min(per_call_, left_);
    for (left_ -= count; count > 0; --count) {
      __builtin_prefetch(row_ + offset_, 0, 2);
      offset_ += line;
      if (offset_ < row_bytes_) continue;
      offset_ = 0;
      row_ += stride_;
    }
  }

 private:
  static constexpr int64_t line = 64;

  const std::byte* row_ = nullptr;
  int64_t row_bytes_ = 0;
  int64_t stride_ = 0;
  int64_t left_ = 0;  // lines
  int64_t per_call_ = 0;
  int64_t offset_ = 0;
};

}  // namespace triax::runtime::cpu::packed
