// The arithmetic of a training step.
#pragma once

#include "train/config/run_config.h"

namespace triax::train {

// The FLOPs of a step's matrix products as the papers count them: attention is not halved for being
// causal, and full recomputation is one more forward pass of the blocks.
double step_flops(const RunConfig& config, bool counts_recomputation);

}  // namespace triax::train
