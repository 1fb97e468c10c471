// Lower bounds of a layout's memory and time, whose cost does not grow with the model's depth.
#pragma once

#include "train/plan/step_time.h"

namespace triax::train {

// In all of these, `config` has its precision and micro-batch.

// What the first pipeline rank holds for its blocks alone, by the formulas of docs/layouts.md.
double least_bytes(const RunConfig& config);

// The seconds that one more block adds to a rank. They do not depend on the schedule.
struct BlockCosts {
  double forward = 0;   // computing, for one micro-batch
  double backward = 0;  // likewise
  double waiting = 0;   // for the other ranks of its stage, for one micro-batch
  double once = 0;      // in a step
};

BlockCosts trace_block(RunConfig config, const Cluster& cluster, const runtime::DryRun& dry_run);

// As StepModel::least_seconds at the full batch, and never above it.
double least_step_seconds(const RunConfig& config, const BlockCosts& block);

}  // namespace triax::train
