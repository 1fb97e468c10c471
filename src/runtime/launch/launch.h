// Picks the back end and the transport, and runs a command's ranks on them.
#pragma once

#include <functional>
#include <optional>

#include "runtime/comm/dry_run.h"
#include "runtime/comm/group.h"
#include "runtime/device/choice.h"

namespace triax::runtime {

struct RankResources {
  Group& world;
  Device& device;
  DryRun dry_run;
  int cores;  // this rank's share
};

struct ResourceRequest {
  int ranks;
  DeviceChoice device;
};

struct Launch {
  double timeout_seconds;
  // Runs once in each process, with the number of processes if a launcher started them. Its errors
  // reach the user once.
  std::function<ResourceRequest(std::optional<int> processes)> prepare;
  std::function<void(const RankResources&)> run_rank;
};

// Ranks are the launcher's processes, or else threads. Gives the exit status, or throws.
int launch_ranks(const Launch& launch);

}  // namespace triax::runtime
