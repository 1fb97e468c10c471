// Runs one pipeline rank's real step on a simulated clock, which the cost model advances.
#pragma once

#include <vector>

#include "model/schedule/simulator.h"
#include "runtime/comm/dry_run.h"
#include "train/config/run_config.h"
#include "train/plan/cluster.h"

namespace triax::train {

// In seconds. Messages between stages are left to the replay of the schedule.
struct RankCosts {
  std::vector<model::StageCost> chunks;  // for one micro-batch
  double once = 0;                       // in a step: the optimizer, and what it waits for

  double micro_batch() const;
};

struct RankTrace {
  RankCosts computing;
  RankCosts elapsed;  // which adds the waits for tensor and data ranks
  double message_bytes = 0;
};

// `config` has its precision and micro-batch.
RankTrace trace_rank(const RunConfig& config, int pipeline_rank, const Cluster& cluster,
                     const runtime::DryRun& dry_run);

}  // namespace triax::train
