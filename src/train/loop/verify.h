// Checks that a run's layout computes what one rank does. It writes no file.
#pragma once

#include <string>

#include "runtime/comm/rank_resources.h"
#include "train/config/run_file.h"

namespace triax::train {

struct Verdict {
  bool agrees = true;
  std::string summary;  // for standard output; only rank 0 has one
};

// Collective. Takes the run's first `steps` on its layout, and on rank 0 alone, and compares every
// gradient: bit for bit in an exact run, and else within the tolerance of its precision.
Verdict verify(const Job& job, int64_t steps, const runtime::RankResources& rank);

}  // namespace triax::train
