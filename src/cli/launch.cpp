#include "cli/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "backends/cpu/cpu.h"
#include "backends/trace/trace.h"
#include "base/machine.h"
#include "base/progress.h"
#include "comm/host.h"
#include "transports/mpi/mpi.h"
#include "transports/threads/threads.h"
#include "transports/trace/trace.h"

namespace triax {

namespace {

// Unless told otherwise, mpirun gives each of one or two ranks a single core.
void note_idle_cores(int ranks, int cores) {
  const auto machine_cores = static_cast<int>(std::thread::hardware_concurrency());
  const bool bound_by_mpirun = std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr;
  if (!bound_by_mpirun || cores > 2 || 2 * ranks * cores > machine_cores) return;
  note(
      fmt::format("note: mpirun lets each rank use {} of the machine's {} cores; --bind-to none "
                  "shares them all",
                  cores, machine_cores));
}

}  // namespace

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
      const int cores = cores_for_rank(world);
      if (world.rank() == 0) note_idle_cores(world.size(), cores);
      run_rank(world, cores);
    });
  }
  const int ranks = launch.prepare(std::nullopt);
  const int cores = std::max(1, usable_cores() / ranks);
  run_thread_ranks(ranks, *device, launch.timeout_seconds,
                   [&](Group& world) { run_rank(world, cores); });
  return 0;
}

}  // namespace triax
