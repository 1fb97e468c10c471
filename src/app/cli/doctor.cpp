// triax doctor: what this machine or job has, and whether it computes and communicates correctly.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "app/cli/command.h"
#include "base/error.h"
#include "base/machine.h"
#include "corpus/records/table_records.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/comm/host.h"
#include "runtime/doctor/findings.h"
#include "runtime/launch/gpus.h"
#include "runtime/plugins/plugins.h"
#include "runtime/transports/mpi/mpi.h"
#include "runtime/transports/threads/threads.h"

namespace triax::app {
namespace {

constexpr double doctor_timeout_seconds = 300;

template <typename Interface>
runtime::Findings::Library describe_library(const char* name, const Loaded<Interface>& loaded) {
  return {name, loaded.plugin != nullptr ? loaded.plugin->version() : "", loaded.fault};
}

runtime::Findings::Machine describe_machine(const std::string& node) {
  const runtime::GpuSurvey survey = runtime::survey_gpus();
  runtime::Findings::Machine machine{
      .node = node,
      .processor = processor_name(),
      .cores = usable_cores(),
      .instruction_sets = runtime::cpu_instruction_sets(),
      .free_bytes = available_memory(),
      .libraries = {{"oneDNN", runtime::onednn_version()},
                    {"MPI", runtime::mpi_version()},
                    describe_library("Arrow", corpus::arrow_plugin()),
                    describe_library("CUDA", runtime::cuda_plugin()),
                    describe_library("cuDNN", runtime::cudnn_plugin()),
                    describe_library("NCCL", runtime::nccl_plugin())},
      .gpu_fault = survey.fault};
  for (const runtime::GpuInfo& gpu : survey.gpus) {
    machine.gpus.push_back({gpu.name, gpu.architecture / 10.0, gpu.bytes});
  }
  return machine;
}

runtime::Findings::Check examine(const std::string& node, runtime::Device& device) {
  const runtime::CheckOutcome outcome = runtime::check_operations(device, runtime::Depth::thorough);
  const std::optional<runtime::MemoryPool> memory = device.own_memory();
  return {node, memory ? memory->name : "CPU", outcome.cases, outcome.faults};
}

// A small tensor shows the latency, and a large one the bandwidth.
runtime::Findings::Transport time_transport(const char* name, runtime::Group& group,
                                            runtime::Device& device) {
  return {name, device.own_memory() ? "GPU" : "CPU", group.size(),
          runtime::check_collectives(group, device, {4 << 10, 32 << 20}, 3)};
}

runtime::Findings::Transport time_threads(const std::vector<runtime::Device*>& devices) {
  runtime::Findings::Transport found;
  runtime::run_thread_ranks(devices, doctor_timeout_seconds, [&](runtime::Group& world) {
    const runtime::Findings::Transport own =
        time_transport("threads", world, *devices[world.rank()]);
    if (world.rank() == 0) found = own;
  });
  return found;
}

runtime::Findings examine_machine(runtime::Device& cpu) {
  const std::string node = "local";
  runtime::Findings findings{
      {describe_machine(node)}, {examine(node, cpu)}, {time_threads({&cpu, &cpu})}};
  if (!findings.machines[0].gpu_fault.empty()) return findings;
  std::vector<std::unique_ptr<runtime::Device>> gpus;
  for (int index = 0; index < std::ssize(findings.machines[0].gpus); ++index) {
    findings.checks.push_back(examine(node, *gpus.emplace_back(runtime::open_gpu(index))));
  }
  const int connected =
      runtime::gpus_for_threads(runtime::DeviceChoice::cuda, static_cast<int>(gpus.size()));
  std::vector<runtime::Device*> devices(std::max(2, connected));
  for (size_t rank = 0; rank < devices.size(); ++rank) devices[rank] = gpus[rank % connected].get();
  findings.transports.push_back(time_threads(devices));
  return findings;
}

// Each node's first rank examines the node, and each rank its own GPU.
runtime::Findings examine_job(runtime::Group& world, runtime::Device& cpu) {
  runtime::Findings findings;
  const std::vector<std::string> nodes = world.gather_bytes(world.node());
  if (std::ranges::find(nodes, world.node()) - nodes.begin() == world.rank()) {
    findings = {{describe_machine(world.node())}, {examine(world.node(), cpu)}};
  }
  if (world.size() > 1) findings.transports.push_back(time_transport("MPI", world, cpu));
  if (const std::optional<int> index =
          runtime::gpu_for_process(runtime::DeviceChoice::automatic, world)) {
    const std::unique_ptr<runtime::Device> gpu = runtime::open_gpu(*index);
    findings.checks.push_back(examine(world.node(), *gpu));
    if (world.size() > 1) {
      const auto group =
          runtime::nccl_plugin().plugin->connect(world, *index, doctor_timeout_seconds);
      findings.transports.push_back(time_transport("NCCL", *group, *gpu));
    }
  }
  findings.gather(world);
  return findings;
}

int run_doctor(bool as_json) {
  const std::unique_ptr<runtime::Device> cpu = runtime::make_cpu_device();
  const auto report = [&](const runtime::Findings& findings) {
    fmt::print("{}", as_json ? findings.json() : findings.text());
    std::fflush(stdout);
    if (!findings.is_healthy()) throw Error("some results are wrong; do not train here");
  };
  if (!runtime::started_by_launcher()) {
    report(examine_machine(*cpu));
    return 0;
  }
  return runtime::run_mpi_rank(*cpu, doctor_timeout_seconds, [&](runtime::Group& world) {
    const runtime::Findings findings = examine_job(world, *cpu);
    runtime::on_first_rank(world, [&] {
      report(findings);
      return std::string();
    });
  });
}

}  // namespace

Command doctor_command() {
  const auto as_json = std::make_shared<bool>(false);
  return {.name = "doctor",
          .summary = "List the hardware and libraries, and check every operation and collective",
          .example = "mpirun -np 8 triax doctor",
          .arguments = {{"--json", as_json.get(), "Print the findings as JSON"}},
          .run = [as_json] { return run_doctor(*as_json); }};
}

}  // namespace triax::app
