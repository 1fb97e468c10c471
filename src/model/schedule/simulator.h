// Replays a schedule with given costs, to learn its time and what it holds at once.
#pragma once

#include <vector>

#include "model/schedule/pass_span.h"

namespace triax::model {

// For one micro-batch, in any one unit of time. A whole backward pass costs its two halves.
struct StageCost {
  double forward = 0;
  double backward_input = 0;
  double backward_weights = 0;
  double message = 0;  // between this stage and the next, either way
};

// A message moves once the groups at both its ends have started, after the one before it between
// the same sender and receiver. A group starts:
enum class GroupRule {
  concurrent,  // when it is posted, as with MPI
  in_order,    // when also the rank's earlier groups have finished, as with NCCL
};

// The most that a rank has at one time.
struct RankPeaks {
  int in_flight = 0;  // micro-batches between forward and the end of backward, once for each chunk
  int receives = 0;   // posted and not yet used by a pass
  int sends = 0;      // posted and not yet waited for
};

struct Simulation {
  double step_time = 0;
  double bubble = 0;  // the busiest rank's idle time over its working time
  std::vector<RankPeaks> peaks;
  std::vector<std::vector<PassSpan>> passes;  // of each rank
};

// `costs` has one entry for each stage. Throws an Error if the schedule deadlocks; for the rest it
// trusts the schedule, which check_schedule does not.
Simulation simulate(const ScheduleShape& shape, const Schedule& schedule,
                    const std::vector<StageCost>& costs, GroupRule rule);

}  // namespace triax::model
