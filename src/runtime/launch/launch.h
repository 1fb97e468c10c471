// Picks the back end and the transport, and runs a job's ranks on them.
#pragma once

#include <functional>
#include <optional>

#include "runtime/comm/rank_resources.h"
#include "runtime/device/choice.h"

namespace triax::runtime {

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

// Whether mpirun or srun started this process as one of the ranks.
bool ranks_are_processes();

// Calls `work` with a back end and a transport that only pretend to be a device of that tuning.
void with_dry_run(DeviceTuning tuning, const std::function<void(const DryRun&)>& work);

}  // namespace triax::runtime
