#include "runtime/backends/cpu/memory.h"

#include "base/arithmetic.h"
#include "base/machine.h"
#include "runtime/backends/host.h"

namespace triax::runtime::cpu {
namespace {

constexpr int64_t smallest_page = 4096;

Memory allocate_huge_pages(int64_t bytes) {
  Memory memory = map_huge_pages(bytes);
  for (int64_t at = 0; at < bytes; at += smallest_page) memory.get()[at] = std::byte{0};
  return memory;
}

}  // namespace

Memory allocate_resident(int64_t bytes) {
  return bytes < huge_page_bytes ? allocate_from_heap(bytes) : allocate_huge_pages(bytes);
}

void Scratch::grow(int64_t bytes) {
  // A block that is sized to the L2 cache only fits there if its pages are contiguous.
  const int64_t capacity =
      round_up(bytes, bytes > huge_page_bytes / 16 ? huge_page_bytes : smallest_page);
  memory_ = allocate_resident(capacity);
  capacity_ = capacity;
}

Tensor BumpAllocator::take(DType dtype, int64_t rows, int64_t cols) {
  const Tensor piece =
      Tensor::dense(memory_ != nullptr ? memory_ + used_ : nullptr, dtype, rows, cols);
  used_ += round_up(piece.bytes(), 64);
  return piece;
}

}  // namespace triax::runtime::cpu
