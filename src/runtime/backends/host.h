// What the back ends that compute in host memory share.
#pragma once

#include <algorithm>
#include <bit>
#include <new>
#include <numeric>

#include "runtime/device/device.h"

namespace triax::runtime {

// Zero-filled and aligned as Device::allocate promises.
inline Memory allocate_from_heap(int64_t bytes) {
  static constexpr std::align_val_t alignment{256};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, alignment));
  std::fill_n(memory, bytes, std::byte{0});
  return {memory, [](std::byte* start) { ::operator delete(start, alignment); }};
}

inline void fill_with_zeros(const Tensor& out) {
  const Tensor rows = out.is_dense() ? out.flat() : out;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const Tensor line = rows.slice_rows(row, 1);
    std::fill_n(line.data, line.bytes(), std::byte{0});
  }
}

// It finishes each operation before it returns.
// Adds to counters as SumOfSquares describes them.
inline void count_squares(const Tensor& in, uint64_t* counters) {
  // Neighbours often have one exponent, and would wait for each other's additions.
  constexpr int64_t ways = 4;
  uint64_t own[SumOfSquares::exponents][ways] = {};
  const float* values = in.row<float>(0);
#pragma GCC unroll 4
  for (int64_t i = 0; i < in.cols; ++i) {
    const auto bits = std::bit_cast<uint32_t>(values[i] * values[i]);
    own[bits >> 23 & 0xff][i & (ways - 1)] += (bits & 0x7fffff) | 0x800000;
  }
  for (const auto& parts : own) *counters++ += std::reduce(parts, parts + ways);
}

class HostStream : public Stream {
 public:
  void upload(const void* host, const Tensor& out) final {
    std::copy_n(static_cast<const std::byte*>(host), out.bytes(), out.data);
  }

  void download(const Tensor& in, void* host) final {
    std::copy_n(in.data, in.bytes(), static_cast<std::byte*>(host));
  }

  void synchronize() final {}
};

}  // namespace triax::runtime
