// How the ranks agree on the job's exit status, and on which of them tells the user why.
#pragma once

#include <exception>

#include "runtime/comm/stall.h"
#include "runtime/transports/mpi/control.h"

namespace triax::runtime::mpi {

constexpr int status_failed = 1;
constexpr int status_bad_input = 2;

// What this rank's work ended with.
struct RankOutcome {
  std::exception_ptr error;
  bool has_unfinished = false;  // communication, which rules out MPI_Finalize
  Activity activity;
};

// Collective. Prints the first failed rank's message and gives the job's status. If MPI cannot be
// finalised, it aborts the job with that status instead.
int agree_on_exit_status(Control& control, RankOutcome outcome, double timeout_seconds);

}  // namespace triax::runtime::mpi
