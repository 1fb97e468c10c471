// Checks that a run file's [parallel] table suits the model and the processes that were started.
#pragma once

#include <optional>

#include "base/config.h"
#include "train/config/run_config.h"

namespace triax::train {

// Sets the data degree from `processes`, if a launcher started them. `config` has its model. A
// refusal names the nearest values that work.
void complete_layout(const Config& table, std::optional<int> processes, RunConfig& config);

// For when the device is known. Throws InputError.
void check_exact_device(const RunConfig& config, bool is_gpu);
void check_int8_device(const RunConfig& config, bool multiplies_in_int8);

// For when the data degree is final.
void check_expert_degree(const Config& table, const RunConfig& config);

// As in: tensor = 2 and pipeline = 4.
std::string describe_replica(const runtime::Layout& layout);

}  // namespace triax::train
