// Reads a run file's [parallel] table, and checks that the layout suits the model.
#pragma once

#include <optional>

#include "base/config.h"
#include "train/config/run_config.h"

namespace triax::train {

// `config` has its model and its [train] table. A refusal names the nearest values that work.
ParallelConfig read_parallel(const Config& file, const RunConfig& config,
                             std::optional<int> processes);

}  // namespace triax::train
