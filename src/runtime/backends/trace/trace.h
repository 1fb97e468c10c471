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

 private:
  DeviceTuning tuning_;
  std::atomic<uint64_t> next_address_ = uint64_t{1} << 60;  // beyond any real mapping
};

}  // namespace triax::runtime
