// Describes the machine that it runs on as a cluster, by timing it for a few seconds.
#pragma once

#include <string>

#include "runtime/comm/group.h"
#include "train/config/run_config.h"

namespace triax::train {

struct MeasureSetup {
  const RunConfig& config;  // with its precision; attention is timed at its shape
  int ranks;                // of the plan, which may be more than `world` has
  runtime::Group& world;
  runtime::Device& device;
  int threads;
};

// Collective, so that the ranks disturb each other as they will in training. Gives a cluster file
// in which a device is one rank's share of the machine.
std::string measure_cluster(const MeasureSetup& setup);

}  // namespace triax::train
