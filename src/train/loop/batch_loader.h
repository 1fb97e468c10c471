// Reads each step's batch on another thread, while the step before it runs.
#pragma once

#include <future>
#include <vector>

#include "train/config/run_state.h"
#include "train/loop/worker.h"

namespace triax::train {

struct LoadedStep {
  HostBatch batch;
  corpus::BlendPosition blend;  // after the batch
};

class BatchLoader {
 public:
  BatchLoader(const corpus::Dataset& dataset, const TrainingSchedule& schedule,
              const Worker& worker)
      : dataset_(dataset), schedule_(schedule), worker_(worker) {}

  // Drops what has been read ahead, and begins to read the step that follows `state`.
  void restart(const RunState& state);

  // Gives the next step, and begins to read the one after it. An error in reading a step is thrown
  // only when that step is taken.
  LoadedStep take();

 private:
  void read_ahead(const corpus::BlendPosition& position);

  const corpus::Dataset& dataset_;
  const TrainingSchedule& schedule_;
  const Worker& worker_;
  std::vector<Range> skips_;
  int64_t tokens_ = 0;  // before the step that is being read
  std::future<LoadedStep> next_;
};

}  // namespace triax::train
