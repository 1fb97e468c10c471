// The transport for a dry run of one rank alone. It moves nothing and touches no tensor.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/comm/group.h"

namespace triax::runtime {

// What one rank's calls on a group would move. A group of one rank moves nothing.
struct Traffic {
  int64_t collectives = 0;
  int64_t messages = 0;  // sent
  // A reduce-scatter or an all-gather sends (size - 1) / size of its tensors, and an all-reduce
  // twice that.
  int64_t sent_bytes = 0;
};

// Adds to `traffic`, if given, which must outlive the group. gather_bytes gives `size` copies of
// the caller's bytes, and split a group of the caller alone.
std::unique_ptr<Group> make_trace_group(int rank, int size, Traffic* traffic = nullptr);

}  // namespace triax::runtime
