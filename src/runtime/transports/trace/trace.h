// The transport for a dry run of one rank alone. It moves nothing and touches no tensor.
#pragma once

#include <memory>

#include "runtime/comm/group.h"

namespace triax::runtime {

// gather_bytes gives `size` copies of the caller's bytes, and split a group of the caller alone.
std::unique_ptr<Group> make_trace_group(int rank, int size);

}  // namespace triax::runtime
