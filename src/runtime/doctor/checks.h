// Checks a device's operations against the reference back end, and a group's collectives and
// messages, which it also times.
#pragma once

#include <string>
#include <vector>

#include "runtime/comm/group.h"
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

struct CollectiveTiming {
  std::string name;
  int64_t bytes;   // of the whole tensor
  double seconds;  // the slowest rank's, for one call
  bool is_right;   // on every rank
};

// Collective. Each kind runs on an fp32 tensor of about each of these sizes.
std::vector<CollectiveTiming> check_collectives(Group& group, Device& device,
                                                const std::vector<int64_t>& sizes, int calls);

}  // namespace triax::runtime
