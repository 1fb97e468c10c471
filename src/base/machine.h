// The machine's cores and memory: what this process may use, and large blocks on huge pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace triax {

// The model name that the processor reports.
std::string processor_name();

// Cores that the affinity mask and any container quota allow.
int usable_cores();

// Bytes that can still be allocated without swapping, within any container limit.
int64_t available_memory();

// The most that this process has had resident, in bytes.
int64_t peak_resident_memory();

constexpr int64_t huge_page_bytes = int64_t{2} << 20;

// Zeros, aligned to a huge page, which become resident as they are touched. They go back to the
// system with their last owner. Throws Error if the system refuses.
std::shared_ptr<std::byte> map_huge_pages(int64_t bytes);

}  // namespace triax
