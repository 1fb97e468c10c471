// Open MPI 4.1's mpirun can deadlock after its last rank has ended; see docs/clusters.md.
#pragma once

#include <sys/types.h>

namespace triax::testing {

// Waits for `child` to end, and leaves it to be reaped. If it, or a descendant, is an mpirun that
// outlives all of its ranks by ten seconds, that mpirun is killed. Says whether one was.
bool await_end(pid_t child);

}  // namespace triax::testing
