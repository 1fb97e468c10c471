// Completes the ending of a job that was killed after its last checkpoint. For rank 0.
#pragma once

#include "train/config/training_schedule.h"

namespace triax::train {

// Removes half-deleted checkpoints, and applies checkpoint.keep.
void tidy_checkpoints(const RunConfig& config, int64_t newest_step);

// Logs the save and the finish or the stop, if the log lacks them.
void log_missing_ending(const RunConfig& config, Progress progress, bool is_finished);

}  // namespace triax::train
