// Shares each operation out among a team's threads.
#pragma once

#include "runtime/backends/cpu/team.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

void run_operation(Team& team, const Operation& operation);

}  // namespace triax::runtime::cpu
