#include "runtime/launch/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/machine.h"
#include "base/progress.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/comm/host.h"
#include "runtime/launch/gpus.h"
#include "runtime/plugins/plugins.h"
#include "runtime/transports/mpi/mpi.h"
#include "runtime/transports/threads/threads.h"
#include "runtime/transports/trace/trace.h"

namespace triax::runtime {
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

void run_on(const Launch& launch, Group& world, Device& device, int cores) {
  with_dry_run(device.tuning(),
               [&](const DryRun& dry_run) { launch.run_rank({world, device, dry_run, cores}); });
}

void note_missing_cudnn() {
  if (cudnn_plugin().plugin != nullptr) return;
  note(fmt::format("note: attention will be slow, since {}", cudnn_plugin().fault));
}

void run_as_process(const Launch& launch, Group& world, Device& cpu) {
  DeviceChoice choice{};
  Processes::prepare(world, [&](const Processes& all) { choice = launch.prepare(all).device; });
  const int cores = cores_for_rank(world);
  const std::optional<int> index = gpu_for_process(choice, world);
  if (!index) {
    if (world.rank() == 0) note_idle_cores(world.size(), cores);
    return run_on(launch, world, cpu, cores);
  }
  if (world.rank() == 0) note_missing_cudnn();
  const std::unique_ptr<Device> gpu = open_gpu(*index);
  together(world, [&] { require_correct_results(*gpu, *index); });
  if (world.size() == 1) return run_on(launch, world, *gpu, cores);
  run_on(launch, *nccl_plugin().plugin->connect(world, *index, launch.timeout_seconds), *gpu,
         cores);
}

void run_as_threads(const Launch& launch, Device& cpu) {
  const ResourceRequest request = launch.prepare(Processes());
  std::vector<std::unique_ptr<Device>> gpus(gpus_for_threads(request.device, request.ranks));
  if (!gpus.empty()) note_missing_cudnn();
  for (int index = 0; index < std::ssize(gpus); ++index) {
    gpus[index] = open_gpu(index);
    require_correct_results(*gpus[index], index);
  }
  const std::vector<Device*> devices =
      gpus.empty() ? std::vector(request.ranks, &cpu) : assign_round_robin(gpus, request.ranks);
  const int cores = std::max(1, usable_cores() / request.ranks);
  run_thread_ranks(devices, launch.timeout_seconds,
                   [&](Group& world) { run_on(launch, world, *devices[world.rank()], cores); });
}

}  // namespace

bool ranks_are_processes() { return started_by_launcher(); }

void with_dry_run(DeviceTuning tuning, const std::function<void(const DryRun&)>& work) {
  TraceDevice trace(tuning);
  work({trace, make_trace_group});
}

int launch_ranks(const Launch& launch) {
  const std::unique_ptr<Device> cpu = make_cpu_device();
  if (started_by_launcher()) {
    return run_mpi_rank(*cpu, launch.timeout_seconds,
                        [&](Group& world) { run_as_process(launch, world, *cpu); });
  }
  run_as_threads(launch, *cpu);
  return 0;
}

}  // namespace triax::runtime
