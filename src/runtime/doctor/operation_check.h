// Checks every operation of a device against the reference back end.
#pragma once

#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace triax::runtime {

enum class Depth {
  brief,     // one aligned size, as in training
  thorough,  // also odd sizes and addresses
};

struct CheckOutcome {
  int cases = 0;
  std::vector<std::string> faults;
};

// The tolerance is loose enough for any order of sums, and far below the effect of a wrong kernel.
CheckOutcome check_operations(Device& device, Depth depth);

}  // namespace triax::runtime
