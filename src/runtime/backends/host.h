// What the back ends that compute in host memory share.
#pragma once

#include <algorithm>
#include <new>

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
