// What this process may use of the machine.
#pragma once

#include <cstdint>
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

}  // namespace triax
