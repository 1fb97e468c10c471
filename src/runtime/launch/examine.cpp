#include <algorithm>

#include "base/machine.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/comm/host.h"
#include "runtime/launch/gpus.h"
#include "runtime/launch/launch.h"
#include "runtime/plugins/plugins.h"
#include "runtime/transports/mpi/mpi.h"
#include "runtime/transports/threads/threads.h"

namespace triax::runtime {
namespace {

constexpr double doctor_timeout_seconds = 300;

Findings::Machine describe_machine(const std::string& node, const Findings::Library& other) {
  const GpuSurvey survey = survey_gpus();
  Findings::Machine machine{.node = node,
                            .processor = processor_name(),
                            .cores = usable_cores(),
                            .instruction_sets = cpu_instruction_sets(),
                            .free_bytes = available_memory(),
                            .libraries = {{"MPI", mpi_version()},
                                          other,
                                          describe_library("CUDA", cuda_plugin()),
                                          describe_library("cuDNN", cudnn_plugin()),
                                          describe_library("NCCL", nccl_plugin())},
                            .gpu_fault = survey.fault};
  for (const GpuInfo& gpu : survey.gpus) {
    machine.gpus.push_back({gpu.name, gpu.architecture / 10.0, gpu.bytes});
  }
  return machine;
}

Findings::Check examine(const std::string& node, Device& device) {
  const CheckOutcome outcome = check_operations(device, Depth::thorough);
  const std::optional<MemoryPool> memory = device.own_memory();
  return {node, memory ? memory->name : "CPU", outcome.cases, outcome.faults};
}

// A small tensor shows the latency, and a large one the bandwidth.
Findings::Transport time_transport(const char* name, Group& group, Device& device) {
  return {name, device.own_memory() ? "GPU" : "CPU", group.size(),
          check_collectives(group, device, {4 << 10, 32 << 20}, 3)};
}

Findings::Transport time_threads(const std::vector<Device*>& devices) {
  Findings::Transport found;
  run_thread_ranks(devices, doctor_timeout_seconds, [&](Group& world) {
    const Findings::Transport own = time_transport("threads", world, *devices[world.rank()]);
    if (world.rank() == 0) found = own;
  });
  return found;
}

Findings examine_machine(Device& cpu, const Findings::Library& other) {
  const std::string node = "local";
  Findings findings{
      {describe_machine(node, other)}, {examine(node, cpu)}, {time_threads({&cpu, &cpu})}};
  if (!findings.machines[0].gpu_fault.empty()) return findings;
  std::vector<std::unique_ptr<Device>> gpus;
  for (int index = 0; index < std::ssize(findings.machines[0].gpus); ++index) {
    findings.checks.push_back(examine(node, *gpus.emplace_back(open_gpu(index))));
  }
  gpus.resize(gpus_for_threads(DeviceChoice::cuda, static_cast<int>(gpus.size())));
  const int ranks = std::max(2, static_cast<int>(gpus.size()));
  findings.transports.push_back(time_threads(assign_round_robin(gpus, ranks)));
  return findings;
}

// Each node's first rank examines the node, and each rank its own GPU.
Findings examine_job(Group& world, Device& cpu, const Findings::Library& other) {
  Findings findings;
  const std::vector<std::string> nodes = world.gather_bytes(world.node());
  if (std::ranges::find(nodes, world.node()) - nodes.begin() == world.rank()) {
    findings = {{describe_machine(world.node(), other)}, {examine(world.node(), cpu)}};
  }
  if (world.size() > 1) findings.transports.push_back(time_transport("MPI", world, cpu));
  if (const std::optional<int> index = gpu_for_process(DeviceChoice::automatic, world)) {
    const std::unique_ptr<Device> gpu = open_gpu(*index);
    findings.checks.push_back(examine(world.node(), *gpu));
    if (world.size() > 1) {
      const auto group = nccl_plugin().plugin->connect(world, *index, doctor_timeout_seconds);
      findings.transports.push_back(time_transport("NCCL", *group, *gpu));
    }
  }
  findings.gather(world);
  return findings;
}

}  // namespace

int examine_system(const Findings::Library& other,
                   const std::function<void(const Findings&)>& report) {
  const std::unique_ptr<Device> cpu = make_cpu_device();
  if (!started_by_launcher()) {
    report(examine_machine(*cpu, other));
    return 0;
  }
  return run_mpi_rank(*cpu, doctor_timeout_seconds, [&](Group& world) {
    const Findings findings = examine_job(world, *cpu, other);
    together(world, [&] {
      if (world.rank() == 0) report(findings);
    });
  });
}

}  // namespace triax::runtime
