// Many matrices, one after another in a single buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/device/arena.h"

namespace triax::runtime {

class FlatBuffer {
 public:
  struct Shape {
    int64_t rows;
    int64_t cols;
  };

  FlatBuffer() = default;
  FlatBuffer(Arena& arena, DType dtype, const std::vector<Shape>& shapes);

  explicit operator bool() const { return static_cast<bool>(buffer_); }
  const Tensor& operator[](size_t index) const { return views_[index]; }
  const std::vector<Tensor>& views() const { return views_; }
  const Tensor& whole() const { return *buffer_; }

 private:
  Buffer buffer_;
  std::vector<Tensor> views_;
};

}  // namespace triax::runtime
