// How much memory a rank needs, found by running its steps on the trace back end, and whether the
// job fits.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/comm/memory_budget.h"
#include "runtime/comm/rank_resources.h"
#include "train/config/evaluation_hook.h"
#include "train/config/training_schedule.h"

namespace triax::train {

// Everything that a job will ask of its workers.
struct Workload {
  std::vector<int64_t> batch_sizes;  // rising
  int64_t validation_sequences = 0;
  int64_t sequences_per_ramp_step = 0;  // the whole run's, over the steps of its ramp
  bool saves_midway = false;            // so that saving in the background is of use
  const EvaluationHook* evaluation = nullptr;
};

// Without validation and evaluation.
Workload workload_of(const RunConfig& config, const TrainingSchedule& schedule, Progress from);

// Sizes to try, best first. Each splits a data rank's sequences with little padding.
std::vector<int64_t> micro_batch_choices(const RunConfig& config, const Workload& workload,
                                         runtime::DeviceTuning tuning);

// In bytes.
struct MemoryNeed {
  int64_t reserved = 0;  // the worker's block, which holds the next three and the activations
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t staging = 0;  // besides, during a background save
  int64_t scratch = 0;  // besides: a GPU stream's working memory

  int64_t activations() const { return reserved - weights - gradients - optimizer; }
};

// `config` has its precision and micro-batch.
MemoryNeed measure_rank(const RunConfig& config, const runtime::MeshCoordinate& coordinate,
                        const Workload& workload, const runtime::DryRun& dry_run);

// Settings that would make a rank need less.
std::vector<std::string> memory_remedies(const RunConfig& config, const MemoryNeed& need);

struct Reservation {
  int64_t micro_batch = 0;
  bool background_saves = false;
  MemoryNeed own;
  MemoryNeed fullest;  // of any rank
};

// Collective. Chooses the micro-batch unless `config` has one. Throws InputError, with the settings
// that would help, if the ranks that share some pool need more than it has.
Reservation plan_memory(const RunConfig& config, const Workload& workload, runtime::Mesh& mesh,
                        const runtime::DryRun& dry_run, const runtime::Pools& pools);

}  // namespace triax::train
