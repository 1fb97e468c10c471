// One block of device memory, handed out in pieces. Where a piece lands depends only on the order
// of takes and returns, so a dry run on the trace back end finds the exact size that a run needs.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "runtime/device/device.h"

namespace triax::runtime {

class Arena;

// A dense tensor that owns its piece of an arena.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  explicit operator bool() const { return arena_ != nullptr; }
  const Tensor& operator*() const { return view_; }
  const Tensor* operator->() const { return &view_; }

 private:
  friend class Arena;
  void swap(Buffer& other) noexcept {
    std::swap(arena_, other.arena_);
    std::swap(view_, other.view_);
  }

  Arena* arena_ = nullptr;
  Tensor view_;
};

// For one thread, and one stream: a piece may be reused as soon as it is returned.
class Arena {
 public:
  // A capacity that only the trace back end can give.
  static constexpr int64_t unbounded = int64_t{1} << 50;

  Arena(Device& device, int64_t capacity);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // The contents are undefined.
  Buffer take(DType dtype, int64_t rows, int64_t cols);

  // The capacity that everything so far has needed.
  int64_t high_water() const { return high_water_; }

 private:
  friend class Buffer;
  void give_back(const Tensor& view);

  Memory memory_;
  int64_t capacity_;
  int64_t high_water_ = 0;
  std::map<int64_t, int64_t> gaps_;  // offset to length; the last gap has no end
};

// Many matrices, one after another in a single buffer.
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
