// A step's time: the traced costs of each distinct stage, replayed over the real schedule.
#pragma once

#include <vector>

#include "model/schedule/simulator.h"
#include "runtime/comm/rank_resources.h"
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
  RankCosts elapsed;  // which adds the waits for the other ranks of its stage
  double message_bytes = 0;
  bool has_tiled_attention = false;
};

// Runs one pipeline rank's real step on a simulated clock, which the cost model advances.
// `config` has its precision and micro-batch.
RankTrace trace_rank(const RunConfig& config, int pipeline_rank, const Cluster& cluster,
                     const runtime::DryRun& dry_run);

// Of each pipeline rank, over all its chunks.
std::vector<int64_t> layers_by_rank(const RunConfig& config);

// In seconds.
struct StepTime {
  double compute = 0;                                // of the busiest rank
  double bubble = 0;                                 // its idle time if communication were free
  double communication = 0;                          // all that communication adds to that
  std::vector<std::vector<model::PassSpan>> passes;  // of each pipeline rank

  double total() const { return compute + bubble + communication; }
};

class StepModel {
 public:
  // `config` has its precision and micro-batch.
  StepModel(const RunConfig& config, const Cluster& cluster, const runtime::DryRun& dry_run);

  StepTime predict(int64_t batch) const;

  // Never above predict(batch).total(), and found without the schedule.
  double least_seconds(int64_t batch) const;

  bool has_tiled_attention() const { return has_tiled_attention_; }

  // Throws an Error unless the schedule delivers everything without a deadlock.
  void check(int64_t batch) const;

 private:
  // One set leaves out communication, and the other includes it.
  struct Costs {
    std::vector<model::StageCost> stages;
    std::vector<double> of_rank;  // for one micro-batch
    double once = 0;              // the most of any rank
  };

  model::ScheduleShape shape_for(int64_t batch) const;
  void add_rank(int rank, const RankCosts& traced, Costs& costs) const;

  model::ScheduleShape shape_;
  int64_t round_;  // sequences in one micro-batch of each data rank
  model::GroupRule rule_;
  double slowdown_;
  Costs computing_;
  Costs elapsed_;
  bool has_tiled_attention_ = false;
};

}  // namespace triax::train
