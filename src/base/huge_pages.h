// Large blocks of host memory, on huge pages where the system gives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace triax {

constexpr int64_t huge_page_bytes = int64_t{2} << 20;

// Zeros, aligned to a huge page, which become resident as they are touched. They go back to the
// system with their last owner. Throws Error if the system refuses.
std::shared_ptr<std::byte> map_huge_pages(int64_t bytes);

}  // namespace triax
