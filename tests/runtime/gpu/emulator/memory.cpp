// GPU memory and pinned memory. No address is used twice, and a page that faults follows each
// allocation, so overruns and uses after freeing crash.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>

#include "base/arithmetic.h"
#include "runtime/gpu/emulator/emulator.h"

namespace triax::emulator {
namespace {

constexpr size_t page = 64 << 10;          // a multiple of any system's
constexpr size_t space = size_t{1} << 40;  // of addresses; the values lie this far behind them
constexpr size_t most_poisoned = 1 << 20;  // large workspaces would otherwise cost their whole size

struct Allocation {
  size_t bytes;
  int gpu;
  bool is_pooled;
};

struct Heap {
  std::mutex mutex;
  std::byte* start = static_cast<std::byte*>(
      mmap(nullptr, 2 * space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::byte* next = start + page - reinterpret_cast<uintptr_t>(start) % page;
  std::map<const std::byte*, Allocation> allocations;
  std::map<const std::byte*, size_t> pinned;
  std::array<size_t, most_gpus> used{};
};

// Never destroyed, since streams may outlive main.
Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

// The entry with the last start that is not beyond `address`.
template <typename Map>
auto entry_before(const Map& map, const void* address, const char* text) {
  const auto after = map.upper_bound(static_cast<const std::byte*>(address));
  rule(after != map.begin(), text);
  return *std::prev(after);
}

cudaError_t allocate(void** address, size_t bytes, bool is_pooled) {
  const std::lock_guard lock(heap().mutex);
  size_t& used = heap().used[selected_gpu()];
  if (bytes > gpu_bytes - used) return cudaErrorMemoryAllocation;
  used += bytes;
  const size_t mapped = round_up(bytes, page);
  rule(mprotect(heap().next + space, mapped, PROT_READ | PROT_WRITE) == 0, "addresses are left");
  std::byte* start = heap().next + mapped - round_up(bytes, 256);
  heap().next += mapped + page;
  std::memset(start + space, 0xff, std::min(bytes, most_poisoned));
  heap().allocations[start] = {bytes, selected_gpu(), is_pooled};
  *address = start;
  return cudaSuccess;
}

size_t forget(void* address) {
  const std::lock_guard lock(heap().mutex);
  const auto entry = heap().allocations.extract(static_cast<std::byte*>(address));
  rule(!entry.empty(), "only an allocation is freed, and only once");
  heap().used[entry.mapped().gpu] -= entry.mapped().bytes;
  return entry.mapped().bytes;
}

void unmap(void* address, size_t bytes) {
  const size_t skew = reinterpret_cast<uintptr_t>(address) % page;
  const void* result =
      mmap(static_cast<std::byte*>(address) - skew + space, round_up(skew + bytes, page), PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  rule(result != MAP_FAILED, "memory can be given back");
}

std::byte* reach_pinned(const void* address, size_t bytes) {
  constexpr const char* text = "a copy that must not block the host uses pinned memory";
  const std::lock_guard lock(heap().mutex);
  const auto [start, size] = entry_before(heap().pinned, address, text);
  rule(static_cast<const std::byte*>(address) + bytes <= start + size, text);
  return static_cast<std::byte*>(const_cast<void*>(address));
}

}  // namespace

void* translated(void* address) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(heap().start);
  return offset < space ? static_cast<std::byte*>(address) + space : address;
}

std::byte* reach(const void* address, size_t bytes) {
  constexpr const char* text = "a GPU uses only what lies within an allocation";
  const std::lock_guard lock(heap().mutex);
  const auto [start, allocation] = entry_before(heap().allocations, address, text);
  rule(static_cast<const std::byte*>(address) + bytes <= start + allocation.bytes, text);
  rule(allocation.is_pooled ? allocation.gpu == selected_gpu()
                            : can_reach(selected_gpu(), allocation.gpu),
       "another GPU's memory needs peer access");
  return static_cast<std::byte*>(const_cast<void*>(address)) + space;
}

size_t allocated_bytes(int gpu) {
  const std::lock_guard lock(heap().mutex);
  return heap().used[gpu];
}

}  // namespace triax::emulator

namespace emulator = triax::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = emulator::gpu_bytes;
  *free = *total - emulator::allocated_bytes(emulator::selected_gpu());
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return emulator::allocate(address, bytes, false);
}

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t) {
  return emulator::allocate(address, bytes, true);
}

cudaError_t cudaFree(void* address) {
  emulator::unmap(address, emulator::forget(address));
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  emulator::submit(
      stream, [address, bytes = emulator::forget(address)] { emulator::unmap(address, bytes); });
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*address == MAP_FAILED) return cudaErrorMemoryAllocation;
  const std::lock_guard lock(emulator::heap().mutex);
  emulator::heap().pinned[static_cast<std::byte*>(*address)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  const std::lock_guard lock(emulator::heap().mutex);
  const auto entry = emulator::heap().pinned.extract(static_cast<std::byte*>(address));
  emulator::rule(!entry.empty(), "only pinned memory is unpinned, and only once");
  munmap(address, entry.mapped());
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  emulator::submit(stream,
                   [=, to = emulator::reach(address, bytes)] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  using emulator::reach;
  using emulator::reach_pinned;
  std::byte* to = (kind == cudaMemcpyDeviceToHost ? reach_pinned : reach)(destination, bytes);
  const std::byte* from = (kind == cudaMemcpyHostToDevice ? reach_pinned : reach)(source, bytes);
  emulator::rule(to + bytes <= from || from + bytes <= to, "the ends of a copy do not overlap");
  emulator::submit(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
