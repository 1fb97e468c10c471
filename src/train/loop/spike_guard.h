// Tells a loss spike from the usual noise, and says which batches to blame.
#pragma once

#include <optional>
#include <vector>

#include "train/config/run_config.h"
#include "train/config/run_state.h"

namespace triax::train {

// Adds the step to the `recent` window, unless its loss is a spike: then gives the blend position
// of the first batch to skip. Nothing is a spike until the window is full.
std::optional<int64_t> watch_loss(const SpikeGuardConfig& guard, RecentStep step,
                                  std::vector<RecentStep>& recent);

}  // namespace triax::train
