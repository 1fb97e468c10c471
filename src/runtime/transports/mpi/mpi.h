// The transport for ranks that are MPI processes. MPI and shared memory move the data and the back
// end adds it, so the device's memory must be the host's.
#pragma once

#include <functional>
#include <string>

#include "runtime/comm/group.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// Whether mpirun or srun started this process as a rank. It does not initialise MPI. A batch
// script, an interactive shell within a Slurm allocation and a one-task srun are not launches.
bool started_by_launcher();

// The library's name and version. It does not initialise MPI.
std::string mpi_version();

// Runs `body` as this process's rank, once in a process, and gives the exit status, which is the
// same on all ranks: 0, 2 after an InputError, or 1 after another error.
//
// If any ranks throw, the first of them prints its message and the others stay silent, so an error
// found before this call is best rethrown from `body`. If communication is left unfinished or a
// rank does not respond, the job is aborted with that status and this does not return.
//
// A background thread uses the tensors of an unfinished Event, so the Event or its Group must be
// destroyed before their memory is freed. Doing so before the wait ends the job.
int run_mpi_rank(Device& device, double timeout_seconds,
                 const std::function<void(Group& world)>& body);

// Collective. How many threads this rank should compute with: the cores of its affinity mask, each
// shared among the machine's ranks that may use it. At least 1.
int cores_for_rank(Group& world);

}  // namespace triax::runtime
