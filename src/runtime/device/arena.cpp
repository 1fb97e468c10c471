#include "runtime/device/arena.h"

#include <algorithm>
#include <iterator>

#include "base/arithmetic.h"
#include "base/error.h"

namespace triax::runtime {
namespace {

int64_t piece_length(const Tensor& view) {
  return round_up(std::max<int64_t>(view.bytes(), 1), 256);
}

}  // namespace

Buffer::~Buffer() {
  if (arena_ != nullptr) arena_->give_back(view_);
}

Arena::Arena(Device& device, int64_t capacity)
    : memory_(device.allocate(std::max<int64_t>(capacity, 1))),
      capacity_(capacity),
      gaps_{{0, 2 * unbounded}} {}

Buffer Arena::take(DType dtype, int64_t rows, int64_t cols) {
  Tensor view = Tensor::dense(nullptr, dtype, rows, cols);
  const int64_t length = piece_length(view);

  // Best fit. It ignores the capacity, so that an unbounded dry run makes the same choices.
  auto best = std::prev(gaps_.end());
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= length && gap->second < best->second) best = gap;
  }
  const auto [offset, gap_length] = *best;
  ensure(offset + length <= capacity_, "the reserved memory holds every buffer");
  gaps_.erase(best);
  if (gap_length > length) gaps_.emplace(offset + length, gap_length - length);
  high_water_ = std::max(high_water_, offset + length);

  view.data = memory_.get() + offset;
  Buffer buffer;
  buffer.arena_ = this;
  buffer.view_ = view;
  return buffer;
}

void Arena::give_back(const Tensor& view) {
  const auto gap = gaps_.emplace(view.data - memory_.get(), piece_length(view)).first;
  const auto join_next = [this](auto left) {
    const auto right = std::next(left);
    if (left->first + left->second != right->first) return;
    left->second += right->second;
    gaps_.erase(right);
  };
  join_next(gap);
  if (gap != gaps_.begin()) join_next(std::prev(gap));
}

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
