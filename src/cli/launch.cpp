#include "cli/launch.h"

#include <algorithm>

#include "backends/cpu/cpu.h"
#include "backends/trace/trace.h"
#include "base/machine.h"
#include "comm/host.h"
#include "transports/mpi/mpi.h"
#include "transports/threads/threads.h"
#include "transports/trace/trace.h"

namespace triax {

int launch_ranks(const Launch& launch) {
  const std::unique_ptr<Device> device = make_cpu_device();
  const auto run_rank = [&](Group& world, int cores) {
    TraceDevice trace;
    const DryRun dry_run{trace, [](int rank, int size) { return make_trace_group(rank, size); }};
    launch.run_rank({world, *device, dry_run, cores});
  };
  if (started_by_launcher()) {
    return run_mpi_rank(*device, launch.timeout_seconds, [&](Group& world) {
      together(world, [&] { launch.prepare(world.size()); });
      run_rank(world, cores_for_rank(world));
    });
  }
  const int ranks = launch.prepare(std::nullopt);
  const int cores = std::max(1, usable_cores() / ranks);
  run_thread_ranks(ranks, *device, launch.timeout_seconds,
                   [&](Group& world) { run_rank(world, cores); });
  return 0;
}

}  // namespace triax
