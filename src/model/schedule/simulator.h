// Replays a schedule with given costs, to find its duration and idle time.
#pragma once

#include <string>
#include <vector>

#include "model/schedule/schedule.h"

namespace triax::model {

// When each pass of a step ran, or would run, for the report's pipeline figure.
struct PassSpan {
  Action::Kind kind;
  int stage;
  int micro_batch;
  double start;  // in seconds since the step began
  double end;
};

// A JSON list of [kind, stage, micro-batch, start, end]. The kinds are "F" for forward, "B" for
// backward and "W" for the weights' half of a split backward pass.
std::string spans_json(const std::vector<PassSpan>& spans);

// For one micro-batch, in any one unit of time. A whole backward pass costs its two halves.
struct StageCost {
  double forward = 0;
  double backward_input = 0;
  double backward_weights = 0;
  double message = 0;  // between this stage and the next, either way
};

// A message moves once the groups at both its ends have started and the previous message on its
// link has arrived. A group starts:
enum class GroupRule {
  concurrent,  // when it is posted, as with MPI
  in_order,    // when also the rank's earlier groups have finished, as with NCCL
};

struct Simulation {
  double step_time = 0;
  double bubble = 0;                          // the busiest rank's idle time over its working time
  std::vector<std::vector<PassSpan>> passes;  // of each rank
};

// `costs` has one entry for each stage. Throws an Error if the schedule deadlocks; other faults
// are left to check_schedule.
Simulation simulate(const ScheduleShape& shape, const Schedule& schedule,
                    const std::vector<StageCost>& costs, GroupRule rule);

}  // namespace triax::model
