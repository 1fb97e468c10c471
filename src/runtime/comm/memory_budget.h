// Whether what all ranks ask for fits in the memory that they share.
#pragma once

#include <string>

#include "runtime/comm/group.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// Where a rank's memory comes from. On a CPU the two are the same.
struct Pools {
  MemoryPool device;
  MemoryPool host;
};

Pools pools_of(const Device& device, const Group& world);

struct MemoryBudget {
  std::string name;
  int64_t need = 0;  // of all the ranks that share it
  int64_t free = 0;

  bool suffices() const { return need <= free; }
};

// Collective: the pool that would have the least left, if each rank took `bytes` of its own.
MemoryBudget tightest_budget(Group& world, const MemoryPool& own, int64_t bytes);

}  // namespace triax::runtime
