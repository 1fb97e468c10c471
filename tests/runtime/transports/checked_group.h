// A wrapper that makes misuse of a group show in tests.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/comm/group.h"

namespace triax::testing {

// All ranks wrap their group, and `inner` must outlive the wrapper. It and its splits
// - delay calls and waits at random;
// - fill with NaN what a reduce-scatter leaves undefined, and a tensor that is yet to be received;
// - throw if a sent tensor changes before its wait;
// - compare the ranks' whole sequences of collectives, run or started, at each gather_bytes or
//   split, which adds no synchronisation (the transports compare each single call);
// - fail the test if an Event is never waited for.
std::unique_ptr<runtime::Group> make_checked_group(runtime::Group& inner, uint64_t seed);

}  // namespace triax::testing
