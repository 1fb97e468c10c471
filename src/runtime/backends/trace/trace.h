// The back end that computes nothing. Running real code on it checks every operation's shapes and
// counts the memory that the code needs, at any scale.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/device/device.h"

namespace triax::runtime {

// Its addresses must never be dereferenced, and downloads give zeros.
class TraceDevice final : public Device {
 public:
  // With the tuning of the device that it stands in for.
  explicit TraceDevice(DeviceTuning tuning = {}) : tuning_(tuning) {}

  Memory allocate(int64_t bytes) override;
  std::unique_ptr<Stream> open_stream(int threads) override;
  bool prefers_bf16() const override { return true; }
  DeviceTuning tuning() const override { return tuning_; }

  // The sum of all allocations so far, freed or not, apart from those of Arena::unbounded.
  int64_t allocated_bytes() const { return allocated_bytes_; }

 private:
  DeviceTuning tuning_;
  std::atomic<uint64_t> next_address_ = uint64_t{1} << 60;  // beyond any real mapping
  std::atomic<int64_t> allocated_bytes_ = 0;
};

}  // namespace triax::runtime
