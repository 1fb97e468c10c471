#include "runtime/backends/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace triax::runtime::cuda {

void Staging::upload(const std::byte* host, const Tensor& out) {
  for (int64_t done = 0; done < out.bytes(); done += slot_bytes) {
    const int64_t bytes = std::min(slot_bytes, out.bytes() - done);
    Slot& slot = take_slot();
    std::memcpy(slot.pinned.get(), host + done, bytes);
    check(
        cudaMemcpyAsync(out.data + done, slot.pinned.get(), bytes, cudaMemcpyHostToDevice, stream_),
        "copying to the GPU");
    slot.copied = record_event(stream_);
  }
}

void Staging::download(const Tensor& in, const std::shared_ptr<void>& host) {
  for (int64_t done = 0; done < in.bytes(); done += slot_bytes) {
    const int64_t bytes = std::min(slot_bytes, in.bytes() - done);
    Slot& slot = take_slot();
    check(
        cudaMemcpyAsync(slot.pinned.get(), in.data + done, bytes, cudaMemcpyDeviceToHost, stream_),
        "copying from the GPU");
    slot.copied = record_event(stream_);
    slot.destination = {host, static_cast<std::byte*>(host.get()) + done};
    slot.bytes = bytes;
  }
}

void Staging::deliver() {
  for (size_t i = 0; i < slots_.size(); ++i) empty(slots_[(next_ + i) % slots_.size()]);
  next_ = 0;  // so that a stream pins only as many slots as it uses between two waits
}

Staging::Slot& Staging::take_slot() {
  Slot& slot = slots_[next_];
  next_ = (next_ + 1) % slots_.size();
  if (slot.copied) check(cudaEventSynchronize(slot.copied.get()), "waiting for a copy");
  empty(slot);
  if (!slot.pinned) {
    void* pinned = nullptr;
    check(cudaHostAlloc(&pinned, slot_bytes, cudaHostAllocDefault), "pinning host memory");
    slot.pinned.reset(pinned);
  }
  return slot;
}

void Staging::empty(Slot& slot) {
  if (slot.destination) std::memcpy(slot.destination.get(), slot.pinned.get(), slot.bytes);
  slot.destination.reset();
  slot.copied.reset();
}

}  // namespace triax::runtime::cuda
