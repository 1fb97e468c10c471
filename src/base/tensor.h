// A view of a row-major matrix in some device's memory. It owns nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace triax {

// A vector is one row. The default value stands for an optional operand that is absent. GPU kernels
// may call the constexpr members.
struct Tensor {
  std::byte* data = nullptr;
  DType dtype = DType::fp32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  // elements from one row to the next

  static Tensor dense(void* data, DType dtype, int64_t rows, int64_t cols) {
    return {static_cast<std::byte*>(data), dtype, rows, cols, cols};
  }

  constexpr explicit operator bool() const { return data != nullptr; }
  int64_t size() const { return rows * cols; }
  int64_t bytes() const { return size() * size_of(dtype); }
  bool is_dense() const { return stride == cols || rows <= 1; }

  template <typename T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data) + index * stride;
  }

  constexpr Tensor slice_rows(int64_t first, int64_t count) const {
    return {data + first * stride * size_of(dtype), dtype, count, cols, stride};
  }

  constexpr Tensor slice_cols(int64_t first, int64_t count) const {
    return {data + first * size_of(dtype), dtype, rows, count, stride};
  }

  // The next three need a dense view.
  Tensor reshape(int64_t new_rows, int64_t new_cols) const {
    return dense(data, dtype, new_rows, new_cols);
  }
  Tensor flat() const { return reshape(1, size()); }
  // Part `index` of `parts` equal runs of elements, as a vector.
  Tensor part(int64_t index, int64_t parts) const {
    return flat().slice_cols(index * (size() / parts), size() / parts);
  }
};

}  // namespace triax
