// Picks the back end and the transport, and runs a job's ranks on them.
#pragma once

#include <functional>

#include "runtime/comm/rank_resources.h"
#include "runtime/device/choice.h"
#include "runtime/doctor/findings.h"
#include "runtime/launch/processes.h"

namespace triax::runtime {

struct ResourceRequest {
  int ranks;
  DeviceChoice device;
};

struct Launch {
  double timeout_seconds;
  // Runs once in each process. Its errors reach the user once.
  std::function<ResourceRequest(const Processes&)> prepare;
  std::function<void(const RankResources&)> run_rank;
};

// Ranks are the launcher's processes, or else threads. Gives the exit status, or throws.
int launch_ranks(const Launch& launch);

// Whether mpirun or srun started this process as one of the ranks.
bool ranks_are_processes();

// Calls `work` with a back end and a transport that only pretend to be a device of that tuning.
void with_dry_run(DeviceTuning tuning, const std::function<void(const DryRun&)>& work);

// Checks every back end and transport that this machine or job could use.
// Calls `report` once in the whole job, and gives the exit status as launch_ranks does. `other` is
// a library from outside the runtime, which is listed with the runtime's own.
int examine_system(const Findings::Library& other,
                   const std::function<void(const Findings&)>& report);

}  // namespace triax::runtime
