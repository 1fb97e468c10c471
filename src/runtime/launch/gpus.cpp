#include "runtime/launch/gpus.h"

#include <algorithm>
#include <map>

#include "base/environment.h"
#include "base/error.h"
#include "base/progress.h"
#include "runtime/comm/host.h"
#include "runtime/doctor/checks.h"
#include "runtime/plugins/plugins.h"

namespace triax::runtime {
namespace {

// A user with GPUs expects `auto` to take them, so it says why it does not.
void fall_back_to_cpu(DeviceChoice choice, const std::string& fault, bool prints) {
  if (choice == DeviceChoice::cuda) {
    throw InputError(R"(the device "cuda" cannot be used: {}. "cpu" needs no GPU)", fault);
  }
  if (prints) note(fmt::format("note: computing on the CPU, since {}", fault));
}

bool looks_for_gpus(DeviceChoice choice) {
  return choice == DeviceChoice::cuda || (choice == DeviceChoice::automatic && may_have_gpus());
}

// Why these ranks cannot each have the GPU of their choice, or nothing.
std::string first_fault(const std::vector<std::string>& nodes,
                        const std::vector<std::string>& faults,
                        const std::vector<std::string>& uuids) {
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    if (!faults[rank].empty()) return fmt::format("on {}, {}", nodes[rank], faults[rank]);
  }
  std::map<std::string, size_t> owners;
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const auto [owner, is_new] = owners.try_emplace(nodes[rank] + "\n" + uuids[rank], rank);
    if (is_new) continue;
    return fmt::format(
        "ranks {} and {} would share a GPU on {}; start one process for each GPU, or run without "
        "a launcher, where ranks may share",
        owner->second, rank, nodes[rank]);
  }
  return {};
}

}  // namespace

GpuSurvey survey_gpus() {
  const Loaded<CudaPlugin>& cuda = cuda_plugin();
  if (cuda.plugin == nullptr) return {.fault = cuda.fault};
  GpuSurvey survey;
  try {
    survey.gpus = cuda.plugin->find_gpus();
  } catch (const Error& error) {
    survey.fault = error.what();
  }
  for (const GpuInfo& gpu : survey.gpus) {
    if (gpu.architecture >= oldest_architecture) continue;
    survey.fault = fmt::format(
        "the {} has compute capability {:.1f}, and triax needs {:.1f}; CUDA_VISIBLE_DEVICES can "
        "hide it",
        gpu.name, gpu.architecture / 10.0, oldest_architecture / 10.0);
  }
  return survey;
}

std::unique_ptr<Device> open_gpu(int index) {
  return cuda_plugin().plugin->open(index, cudnn_plugin().plugin);
}

std::vector<Device*> assign_round_robin(const std::vector<std::unique_ptr<Device>>& gpus,
                                        int ranks) {
  std::vector<Device*> devices(ranks);
  for (int rank = 0; rank < ranks; ++rank) devices[rank] = gpus[rank % gpus.size()].get();
  return devices;
}

int gpus_for_threads(DeviceChoice choice, int ranks) {
  if (!looks_for_gpus(choice)) return 0;
  const GpuSurvey survey = survey_gpus();
  if (!survey.fault.empty()) {
    fall_back_to_cpu(choice, survey.fault, true);
    return 0;
  }
  const int count = std::min(ranks, static_cast<int>(survey.gpus.size()));
  if (cuda_plugin().plugin->connect(count)) return count;
  note(
      "note: the GPUs cannot reach each other's memory, so all ranks share the first; under "
      "mpirun each has its own");
  return 1;
}

std::optional<int> gpu_for_process(DeviceChoice choice, Group& world) {
  if (sum_over(world, {looks_for_gpus(choice) ? 1.0 : 0.0})[0] == 0) return std::nullopt;
  GpuSurvey survey = survey_gpus();
  if (survey.fault.empty() && world.size() > 1) survey.fault = nccl_plugin().fault;

  // A launcher may show each rank all of its node's GPUs, or only its own.
  const std::vector<std::string> nodes = world.gather_bytes(world.node());
  const auto local_rank = std::count(nodes.begin(), nodes.begin() + world.rank(), world.node());
  const int index = static_cast<int>(local_rank % std::max<size_t>(1, survey.gpus.size()));

  const std::vector<std::string> faults = world.gather_bytes(survey.fault);
  const std::string fault = first_fault(
      nodes, faults, world.gather_bytes(survey.gpus.empty() ? "" : survey.gpus[index].uuid));
  if (fault.empty()) return index;
  fall_back_to_cpu(choice, fault, world.rank() == 0);
  return std::nullopt;
}

void require_correct_results(Device& gpu, int index) {
  const CheckOutcome outcome = check_operations(gpu, Depth::brief);
  if (outcome.faults.empty()) return;
  const std::string finding =
      fmt::format("GPU {} fails {} of {} checks. The first is {}. `triax doctor` lists them all",
                  index, outcome.faults.size(), outcome.cases, outcome.faults.front());
  if (environment_variable({"TRIAX_GPU_CHECK"}) == "warn") return note("warning: " + finding);
  throw Error("{}. Nothing was computed; if the check is at fault, TRIAX_GPU_CHECK=warn goes on",
              finding);
}

}  // namespace triax::runtime
