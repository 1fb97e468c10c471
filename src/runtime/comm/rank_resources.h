// What the launcher gives each rank to work with.
#pragma once

#include "runtime/comm/dry_run.h"

namespace triax::runtime {

struct RankResources {
  Group& world;
  Device& device;
  DryRun dry_run;  // with the tuning of `device`
  int cores;       // this rank's share
};

}  // namespace triax::runtime
