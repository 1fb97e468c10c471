// The values of `device` in a run file, and of --device.
#pragma once

#include <string>
#include <vector>

namespace triax::runtime {

enum class DeviceChoice {
  automatic,  // GPUs if every rank can have one
  cpu,
  cuda,
};

inline const std::vector<std::string> device_names = {"auto", "cpu", "cuda"};

}  // namespace triax::runtime
