// The transport for ranks that are threads of one process. They read and write each other's
// tensors directly, through the back end.
#pragma once

#include <functional>
#include <vector>

#include "runtime/comm/group.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// Runs `body` once for each rank and returns when all have. If one throws, the others' calls on
// their groups throw too, and the first real error is rethrown here with its type.
//
// Other threads use the tensors of an unfinished Event, so the Event or its Group must be destroyed
// before their memory is freed. Doing so before the wait ends the job.
//
// A thread cannot be cancelled. If one is still running long after the job has failed, this prints
// the error and ends the process with status 1.
void run_thread_ranks(int ranks, Device& device, double timeout_seconds,
                      const std::function<void(Group& world)>& body);

// The same, with a device for each rank. Each must be able to use the memory of the others.
void run_thread_ranks(const std::vector<Device*>& devices, double timeout_seconds,
                      const std::function<void(Group& world)>& body);

}  // namespace triax::runtime
