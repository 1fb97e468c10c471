// A run's memory and time on a cluster, found without its data and without the devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/loop/reservation.h"
#include "train/plan/step_time.h"

namespace triax::train {

// What is known of the run apart from its layout.
struct PlanSetup {
  const Cluster& cluster;
  const runtime::DryRun& dry_run;            // with the cluster's tuning
  std::optional<TrainingSchedule> schedule;  // absent if the run's length depends on missing data
  Workload workload;
};

// `dataset` and `evaluation` may be null.
PlanSetup set_up_plan(const RunConfig& config, const corpus::Dataset* dataset,
                      const EvaluationHook* evaluation, const Cluster& cluster,
                      const runtime::DryRun& dry_run);

struct Plan {
  RunConfig config;                // with its micro-batch
  std::vector<MemoryNeed> memory;  // of the fullest rank in each pipeline stage
  bool fits = false;
  StepTime step;  // at the full batch
  std::optional<Progress> end;
  std::optional<double> run_seconds;  // of its steps alone

  MemoryNeed fullest() const;
  double tokens_per_second() const;
  double flops_per_device(bool counts_recomputation) const;  // in a second
};

// `config` has its precision. The micro-batch, unless given, is the one that training would choose.
Plan make_plan(const RunConfig& config, const PlanSetup& setup);

// The need of the fullest tensor rank among those with this pipeline rank.
MemoryNeed measure_stage(const RunConfig& config, int pipeline_rank, const Workload& workload,
                         const runtime::DryRun& dry_run);

}  // namespace triax::train
