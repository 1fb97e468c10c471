// Finding the ranks to blame when a wait passes its deadline.
#pragma once

#include <string>
#include <vector>

namespace triax::runtime {

// A rank's record of its last operation. Ranks are those of the world.
struct Activity {
  std::string operation;     // "an all-reduce of the data group"; empty before the first
  std::vector<int> awaited;  // whom it waits for now; empty when it is not waiting
  bool answered = true;      // false if the record could not be fetched
};

// The error for `rank`, whose wait has lasted `seconds`. It follows the waits from rank to rank and
// names those at the end, which wait for nobody.
std::string describe_stall(int rank, double seconds, const std::vector<Activity>& activities);

}  // namespace triax::runtime
