// What the cache-blocked products share: the pieces that they work in, and their prefetching.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "runtime/backends/cpu/kernels.h"

namespace triax::runtime::cpu {

// Prefetches a matrix a few cache lines at a time, so that loads overlap with the multiplications.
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

struct BlockLimits {
  int64_t whole_depth;            // up to which the depth is not cut
  int64_t values_in_whole_piece;  // of b
  int64_t part_depth;
  int64_t part_side;
  int64_t side_unit;  // a piece's sides are multiples of these
  int64_t depth_unit;
};

struct Piece {
  Range rows;
  Range cols;
  Range depth;
};

// Cuts a product into pieces, and numbers them with the depth running fastest.
class Blocking {
 public:
  Blocking(const Matmul& op, const BlockLimits& most)
      : m_(op.out.rows), n_(op.out.cols), k_(op.depth()) {
    const bool is_whole = k_ <= most.whole_depth;
    depth_ = piece_length(k_, is_whole ? most.whole_depth : most.part_depth, most.depth_unit);
    height_ = is_whole ? m_ : piece_length(m_, most.part_side, most.side_unit);
    width_ = piece_length(n_, is_whole ? most.values_in_whole_piece / depth_ : most.part_side,
                          most.side_unit);
  }

  int64_t pieces() const {
    return ceil_div(m_, height_) * ceil_div(n_, width_) * ceil_div(k_, depth_);
  }

  Piece piece(int64_t index) const {
    const auto next = [&](int64_t total, int64_t length) {
      const int64_t count = ceil_div(total, length);
      const int64_t first = std::exchange(index, index / count) % count * length;
      return Range{first, std::min(total, first + length)};
    };
    const Range depth = next(k_, depth_);
    const Range rows = next(m_, height_);
    return {rows, next(n_, width_), depth};
  }

  int64_t whole_depth() const { return k_; }
  bool cuts_depth() const { return depth_ < k_; }

  // The most that a piece has.
  int64_t depth() const { return depth_; }
  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

 private:
  // The size of the fewest equal pieces of at most `most` that cover `total`, in whole units.
  static int64_t piece_length(int64_t total, int64_t most, int64_t unit) {
    return round_up(ceil_div(total, ceil_div(total, most / unit * unit)), unit);
  }

  int64_t m_;
  int64_t n_;
  int64_t k_;
  int64_t depth_;
  int64_t height_;
  int64_t width_;
};

}  // namespace triax::runtime::cpu
