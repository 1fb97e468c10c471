// The keys of a run file, and the limits that several share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/config.h"

namespace triax::train {

const std::vector<std::string>& run_file_keys();

// Refuses a key that is unknown. Those within evaluation.tasks are left to their reader.
void check_run_file_keys(const Config& file);

constexpr int64_t most_width = 1 << 20;

double below_one(const Config& value);
double above_zero(const Config& value);

}  // namespace triax::train
