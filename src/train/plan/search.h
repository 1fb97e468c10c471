// Finds the fastest layouts that fit.
#pragma once

#include <vector>

#include "train/plan/plan.h"

namespace triax::train {

struct RankedLayout {
  RunConfig config;
  double step_seconds = 0;
  int64_t peak_bytes = 0;  // at the full batch
};

struct SearchResult {
  std::vector<RankedLayout> layouts;  // fastest first, each the best way to run its three degrees
  Plan best;
};

// `config` has its precision; its layout and micro-batch are ignored. Throws InputError if no
// layout of that many devices fits.
SearchResult search_layouts(const RunConfig& config, int devices, const PlanSetup& setup);

}  // namespace triax::train
