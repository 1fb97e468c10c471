// What the launcher tells a process, and the cores that it leaves it.
#pragma once

#include <optional>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime::mpi {

struct Launch {
  std::optional<int> tasks;  // PMIx tells it only to a process that connects
  int task;
};

std::optional<Launch> find_launch();

// The cores that are `own` rank's, of the ranks on one machine with these affinity masks.
double share_of_cores(const std::vector<std::vector<bool>>& masks, int own);

// Collective. As cores_for_rank, but below 1 where ranks outnumber cores.
double share_of_cores(Group& world);

// The whole number in an environment variable. Throws InputError if it holds anything else.
std::optional<int64_t> number_in_environment(const char* name);

}  // namespace triax::runtime::mpi
