#include "base/huge_pages.h"

#include <sys/mman.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/format.h"

namespace triax {

std::shared_ptr<std::byte> map_huge_pages(int64_t bytes) {
  const int64_t length = bytes + huge_page_bytes;  // the slack for alignment is never touched
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw Error("out of memory: the system refused another {}", format_bytes(bytes));
  }
  const auto address = reinterpret_cast<intptr_t>(mapping);
  std::byte* start =
      static_cast<std::byte*>(mapping) + (round_up(address, huge_page_bytes) - address);
  madvise(start, bytes, MADV_HUGEPAGE);  // only advice: small pages serve if it fails
  return {start, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

}  // namespace triax
