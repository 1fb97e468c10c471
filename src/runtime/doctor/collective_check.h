// Checks a group's collectives and messages, and times them.
#pragma once

#include <string>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime {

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
