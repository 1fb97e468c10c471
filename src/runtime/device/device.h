// The back-end interface: a device owns memory, and its streams run operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "runtime/device/operations.h"
#include "runtime/device/tuning.h"

namespace triax::runtime {

// Runs what it is given in order. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void run(const Operation& operation) = 0;

  // Copies between host memory and a dense tensor of the same type. `host` is free on return.
  virtual void upload(const void* host, const Tensor& out) = 0;
  virtual void download(const Tensor& in, void* host) = 0;

  // A download that does not wait: the values are there after the next download or synchronize.
  virtual void download_later(const Tensor& in, const std::shared_ptr<void>& host) {
    download(in, host.get());
  }

  // Returns when everything given so far is done.
  virtual void synchronize() = 0;

  // Whether it only pretends to compute, so that what is downloaded means nothing.
  virtual bool is_dry() const { return false; }

  // On a GPU, the cudaStream_t.
  virtual void* native_handle() { return nullptr; }

  // Transfers will run beside this stream's work, so a GPU leaves them room. That can change the
  // bits of products, so it is said before the first one, and holds for the whole job.
  virtual void expect_transfers() {}

  // What has taken a slow path since the last call, and why. Each is told once.
  virtual std::vector<std::string> take_notes() { return {}; }
};

// total += term
inline void add_to(const Tensor& total, const Tensor& term, Stream& stream) {
  const Tensor terms[] = {total, term};
  stream.run(Sum{.terms = terms, .out = total});
}

// Zero-filled device memory, aligned to at least 256 bytes and freed with its last owner.
using Memory = std::shared_ptr<std::byte>;

// Memory that several ranks may draw on: a node's, or a GPU's.
struct MemoryPool {
  std::string name;  // for messages
  std::string id;    // the same for all ranks that share it
  int64_t free = 0;
};

// Safe to share among threads.
class Device {
 public:
  virtual ~Device() = default;

  // The memory is resident on return, so that running out cannot happen later.
  virtual Memory allocate(int64_t bytes) = 0;

  // `threads` is how many host threads each of the stream's operations may use.
  virtual std::unique_ptr<Stream> open_stream(int threads) = 0;

  // Whether bf16 is faster here than fp32. Every device computes both.
  virtual bool prefers_bf16() const = 0;

  // Whether Matmul and Embedding take int8 weights.
  virtual bool takes_int8() const { return false; }
  // Whether it follows Matmul::in_int8, which it does only where that is faster than bf16.
  virtual bool multiplies_in_int8() const { return false; }

  virtual DeviceTuning tuning() const { return {}; }

  // Absent if the device computes in the host's memory.
  virtual std::optional<MemoryPool> own_memory() const { return std::nullopt; }
};

}  // namespace triax::runtime
