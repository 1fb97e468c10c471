#include "runtime/device/flat_buffer.h"

#include "base/arithmetic.h"

namespace triax::runtime {

FlatBuffer::FlatBuffer(Arena& arena, DType dtype, const std::vector<Shape>& shapes) {
  // Each matrix starts on a cache line.
  const auto length = [](const Shape& shape) { return round_up(shape.rows * shape.cols, 32); };
  int64_t total = 0;
  for (const Shape& shape : shapes) total += length(shape);
  buffer_ = arena.take(dtype, 1, total);

  int64_t offset = 0;
  for (const Shape& shape : shapes) {
    const Tensor run = buffer_->slice_cols(offset, shape.rows * shape.cols);
    views_.push_back(run.reshape(shape.rows, shape.cols));
    offset += length(shape);
  }
}

}  // namespace triax::runtime
