// An exchange in which each rank of a group has pieces, of any sizes, for every other.
#pragma once

#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime {

// Collective. The pieces that one rank sends to another arrive in order. Those that a rank sends to
// itself are copied, unless they are in place already, and empty ones are left out.
void all_to_all(Group& group, std::vector<Message> pieces, Stream& stream);

}  // namespace triax::runtime
