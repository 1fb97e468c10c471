// Shares each operation out among a team's threads.
#pragma once

#include "backends/cpu/team.h"
#include "device/operations.h"

namespace triax::cpu {

void run_operation(Team& team, const Operation& operation);

}  // namespace triax::cpu
