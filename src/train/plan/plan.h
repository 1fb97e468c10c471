// A run's memory and time on a cluster, found without its data and without the devices.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/comm/group.h"
#include "train/config/run_config.h"
#include "train/loop/reservation.h"
#include "train/plan/step_time.h"

namespace triax::train {

// Shares out independent dry runs among the cores: calls task(index) for each index below `count`,
// and rethrows what one throws.
void run_in_parallel(size_t count, const std::function<void(size_t)>& task);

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
  bool covers_ramp = true;  // whether the memory was found at every batch size
  bool has_tiled_attention = false;
  StepTime step;  // at the full batch
  std::optional<Progress> end;
  std::optional<double> run_seconds;  // of its steps alone

  MemoryNeed fullest() const;
  double tokens_per_second() const;
  double flops_per_device(bool counts_recomputation) const;  // in a second
};

// `config` has its precision. The micro-batch, unless given, is the one that training would choose.
Plan make_plan(const RunConfig& config, const PlanSetup& setup);

// The need of the fullest rank among those with this pipeline rank.
MemoryNeed measure_stage(const RunConfig& config, int pipeline_rank, const Workload& workload,
                         const runtime::DryRun& dry_run);

struct RankedLayout {
  RunConfig config;
  double step_seconds = 0;
  int64_t peak_bytes = 0;  // at the full batch
};

struct SearchResult {
  std::vector<RankedLayout> layouts;  // fastest first, each the best way to run its degrees
  Plan best;
};

// Finds the fastest layouts that fit.
// `config` has its precision; its layout and micro-batch are ignored. Throws InputError if no
// layout of that many devices fits.
SearchResult search_layouts(const RunConfig& config, int devices, const PlanSetup& setup);

// A plan, and the layouts that a search ranked, for people and as JSON.
struct PlanReport {
  const Plan& plan;
  const Cluster& cluster;
  const std::vector<RankedLayout>& layouts;  // empty without a search

  std::string text() const;
  // The passes of a step can be many, and only a picture needs them.
  std::string json(bool with_passes) const;
};

struct MeasureSetup {
  const RunConfig& config;  // with its precision; attention is timed at its shape
  int ranks;                // of the plan, which may be more than `world` has
  runtime::Group& world;
  runtime::Device& device;
  int threads;
};

// Describes the machine that it runs on as a cluster, by timing it for a few seconds.
// Collective, so that the ranks disturb each other as they will in training. Gives a cluster file
// in which a device is one rank's share of the machine.
std::string measure_cluster(const MeasureSetup& setup);

}  // namespace triax::train
