// Copies between the host and a GPU through pinned memory, without which they would block the host.
#pragma once

#include <array>
#include <memory>

#include "base/tensor.h"
#include "runtime/backends/cuda/runtime.h"

namespace triax::runtime::cuda {

// A ring of slots. The host waits only if it comes round to one whose copy has not run yet.
class Staging {
 public:
  explicit Staging(cudaStream_t stream) : stream_(stream) {}

  void upload(const std::byte* host, const Tensor& out);
  // The values reach `host` in `deliver`, if not before.
  void download(const Tensor& in, const std::shared_ptr<void>& host);
  // Call it once the stream is idle.
  void deliver();

 private:
  static constexpr int64_t slot_bytes = 2 << 20;

  struct Slot {
    Owned<void*, cudaFreeHost> pinned;
    OwnedEvent copied;
    std::shared_ptr<std::byte> destination;  // of a download
    int64_t bytes = 0;
  };

  Slot& take_slot();
  static void empty(Slot& slot);

  cudaStream_t stream_;
  std::array<Slot, 16> slots_;
  size_t next_ = 0;
};

}  // namespace triax::runtime::cuda
