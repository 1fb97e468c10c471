// Attention and its gradient, a tile of scores at a time. The bits of the results do not depend on
// the thread count.
#pragma once

#include "runtime/backends/cpu/team.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

void attend(Team& team, const Attention& op);
void attend_backward(Team& team, const AttentionBackward& op);

}  // namespace triax::runtime::cpu
