#include "base/machine.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "base/arithmetic.h"
#include "base/control_groups.h"
#include "base/error.h"
#include "base/format.h"

namespace triax {

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unnamed";
}

int usable_cores() {
  cpu_set_t mask;
  const int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                            ? CPU_COUNT(&mask)
                            : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp<int64_t>(cores, 1, control_group_cores()));
}

int64_t available_memory() {
  const auto free_kib = read_counter("/proc/meminfo", "MemAvailable:");
  return std::min(free_kib ? *free_kib * 1024 : std::numeric_limits<int64_t>::max(),
                  control_group_free_memory());
}

// Not from getrusage, whose figure starts at that of the process that started this one.
int64_t peak_resident_memory() {
  return read_counter("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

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
