#include "backends/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/format.h"

namespace triax::cpu {
namespace {

constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t smallest_page = 4096;

Memory allocate_from_heap(int64_t bytes) {
  static constexpr std::align_val_t alignment{256};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, alignment));
  std::fill_n(memory, bytes, std::byte{0});
  return {memory, [](std::byte* start) { ::operator delete(start, alignment); }};
}

Memory allocate_huge_pages(int64_t bytes) {
  const int64_t length = bytes + huge_page;  // the slack for alignment is never touched
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw Error("out of memory: the system refused another {}", format_bytes(bytes));
  }
  const auto address = reinterpret_cast<intptr_t>(mapping);
  std::byte* start = static_cast<std::byte*>(mapping) + (round_up(address, huge_page) - address);
  madvise(start, bytes, MADV_HUGEPAGE);  // only advice: small pages serve if it fails
  for (int64_t offset = 0; offset < bytes; offset += smallest_page) start[offset] = std::byte{0};
  return {start, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

}  // namespace

Memory allocate_resident(int64_t bytes) {
  return bytes < huge_page ? allocate_from_heap(bytes) : allocate_huge_pages(bytes);
}

void Scratch::grow(int64_t bytes) {
  // A block that is sized to the L2 cache only fits there if its pages are contiguous.
  const int64_t capacity = round_up(bytes, bytes > huge_page / 16 ? huge_page : smallest_page);
  memory_ = allocate_resident(capacity);
  capacity_ = capacity;
}

}  // namespace triax::cpu
