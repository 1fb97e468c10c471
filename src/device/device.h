// The back-end interface: a device owns memory, and its streams run operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/tensor.h"
#include "device/operations.h"

namespace triax {

// Runs what it is given in order. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void run(const Operation& operation) = 0;

  // Copies between host memory and a dense tensor of the same type. `host` is free on return.
  virtual void upload(const void* host, const Tensor& out) = 0;
  virtual void download(const Tensor& in, void* host) = 0;

  // Returns when everything given so far is done.
  virtual void synchronize() = 0;
};

// total += term
inline void add_to(const Tensor& total, const Tensor& term, Stream& stream) {
  const Tensor terms[] = {total, term};
  stream.run(Sum{.terms = terms, .out = total});
}

// Zero-filled device memory, aligned to at least 256 bytes and freed with its last owner.
using Memory = std::shared_ptr<std::byte>;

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
};

}  // namespace triax
