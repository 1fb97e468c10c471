// What the streams of back ends that compute in host memory share: they finish each operation
// before they return.
#pragma once

#include <algorithm>

#include "runtime/device/device.h"

namespace triax::runtime {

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
