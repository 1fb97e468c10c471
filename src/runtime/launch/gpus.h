// Which GPU each rank computes on.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/choice.h"
#include "runtime/plugins/interfaces.h"

namespace triax::runtime {

struct GpuSurvey {
  std::vector<GpuInfo> gpus;  // those that are visible
  std::string fault;          // why they cannot be used, if so
};

GpuSurvey survey_gpus();

std::unique_ptr<Device> open_gpu(int index);

std::vector<Device*> assign_round_robin(const std::vector<std::unique_ptr<Device>>& gpus,
                                        int ranks);

// The next two give 0 or nothing where the work goes to the CPU. If `choice` asks for GPUs that
// cannot be had, they throw an InputError.

// How many GPUs, from the first, the ranks of this process use, round-robin.
int gpus_for_threads(DeviceChoice choice, int ranks);

// Collective, for ranks that are processes: this one's GPU, which no other has.
std::optional<int> gpu_for_process(DeviceChoice choice, Group& world);

// Throws unless every operation gives the reference's result there, or the user has asked for a
// warning instead.
void require_correct_results(Device& gpu, int index);

}  // namespace triax::runtime
