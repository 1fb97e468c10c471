#include "runtime/backends/trace/trace.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/backends/validate/validate.h"
#include "runtime/device/arena.h"

namespace triax::runtime {
namespace {

class TraceStream final : public Stream {
 public:
  void run(const Operation& operation) override { validate(operation); }

  void upload(const void*, const Tensor&) override {}

  void download(const Tensor& in, void* host) override {
    std::fill_n(static_cast<std::byte*>(host), in.bytes(), std::byte{0});
  }

  void synchronize() override {}

  bool is_dry() const override { return true; }
};

}  // namespace

Memory TraceDevice::allocate(int64_t bytes) {
  ensure(bytes >= 0 && bytes <= Arena::unbounded, "a traced allocation is at most 2^50 bytes");
  // These may overlap, since each belongs to a dry run of its own.
  if (bytes == Arena::unbounded) {
    return {std::bit_cast<std::byte*>(uint64_t{1} << 59), [](std::byte*) {}};
  }
  const uint64_t address = next_address_.fetch_add(round_up(std::max<int64_t>(bytes, 1), 256));
  ensure(address < uint64_t{1} << 63, "traced allocations fit in the address space");
  return {std::bit_cast<std::byte*>(address), [](std::byte*) {}};
}

std::unique_ptr<Stream> TraceDevice::open_stream(int) { return std::make_unique<TraceStream>(); }

}  // namespace triax::runtime
