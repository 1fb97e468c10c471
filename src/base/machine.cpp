#include "base/machine.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"

namespace triax {
namespace {

// The number after `label` in a file of "label number" lines, or the file's first word.
std::optional<int64_t> read_counter(const Path& path, const std::string& label = {}) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) {
  }
  int64_t value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

// This process's version 2 control group and those above it. Each can set a limit.
std::vector<Path> control_groups() {
  std::vector<Path> folders = {"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const Path& part : Path(line.substr(4))) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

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
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
  for (const Path& group : control_groups()) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream file(group / "cpu.max");
    if (file >> quota >> period && period > 0) cores = std::min(cores, ceil_div(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t available_memory() {
  const auto free_kib = read_counter("/proc/meminfo", "MemAvailable:");
  int64_t bytes = free_kib ? *free_kib * 1024 : std::numeric_limits<int64_t>::max();
  for (const Path& group : control_groups()) {
    if (const auto limit = read_counter(group / "memory.max")) {
      // The page cache counts against the limit, but the kernel evicts it on demand.
      bytes = std::min(bytes, *limit - read_counter(group / "memory.stat", "anon").value_or(0));
    }
  }
  return bytes;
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
