// Host memory for tensors, and scratch space for kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/device/device.h"

namespace triax::runtime::cpu {

// Zero-filled, resident and aligned to 256 bytes; on huge pages if it fills one.
Memory allocate_resident(int64_t bytes);

// A buffer that grows to the largest request.
class Scratch {
 public:
  // Gives space for `count` values. What the buffer held is lost if it has to grow.
  template <typename T>
  T* reserve(int64_t count) {
    const int64_t bytes = count * static_cast<int64_t>(sizeof(T));
    if (bytes > capacity_) grow(bytes);
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  void grow(int64_t bytes);

  Memory memory_;
  int64_t capacity_ = -1;
};

// Hands out consecutive pieces of a scratch buffer. Without a buffer it only adds up their sizes.
class BumpAllocator {
 public:
  explicit BumpAllocator(std::byte* memory = nullptr) : memory_(memory) {}

  Tensor take(DType dtype, int64_t rows, int64_t cols);
  float* take_floats(int64_t count) { return take(DType::fp32, 1, count).row<float>(0); }
  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

}  // namespace triax::runtime::cpu
