// The order in which a rank computes, which is the only difference between kinds of schedule.
#pragma once

#include <vector>

#include "model/schedule/schedule.h"

namespace triax::model {

struct Pass {
  Action::Kind kind;  // neither post nor wait
  int stage;
  int micro_batch;
};

std::vector<Pass> order_passes(const ScheduleShape& shape, int rank);

}  // namespace triax::model
