// The keys of a run file.
#pragma once

#include <string_view>
#include <vector>

#include "base/config.h"

namespace triax {

const std::vector<std::string_view>& run_file_keys();

// Refuses a key that is unknown, or whose feature is not built.
void check_run_file_keys(const Config& file);

}  // namespace triax
