// The limits that a container or a scheduler sets through Linux's control groups, version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"

namespace triax {

// These give the largest int64_t where there is no limit. /proc and /sys are found under `root`.

// The tightest quota of CPU time, in cores and rounded up.
int64_t control_group_cores(const Path& root = "/");

// The fewest bytes that any limit leaves. The page cache counts as free, since the kernel evicts
// it on demand. Shared memory and tmpfs files do not.
int64_t control_group_free_memory(const Path& root = "/");

// The number after `label` in a file of "label number" lines, or else the file's first word.
std::optional<int64_t> read_counter(const Path& path, const std::string& label = {});

}  // namespace triax
