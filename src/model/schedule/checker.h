// Verifies a schedule from its action lists alone, independently of the code that made them.
#pragma once

#include "model/schedule/schedule.h"

namespace triax::model {

// Throws an Error that names the rank and the action, unless all of this holds:
// - every pass runs once, on its stage's rank, after its input has arrived;
// - each stage runs its micro-batches in rising order;
// - a message is sent after it is made, and is the next that its receiver expects from that rank;
// - groups are numbered in order, and each is waited for once;
// - nothing deadlocks, even if sends are unbuffered and a rank's groups run one after another.
void check_schedule(const ScheduleShape& shape, const Schedule& schedule);

}  // namespace triax::model
