// The frozen weights of a run with adapters.
#pragma once

#include "model/load/model_files.h"
#include "train/config/run_file.h"
#include "train/loop/worker.h"
#include "train/resume/resume_point.h"

namespace triax::train {

// Collective. Sets the whole state of the optimizer and the frozen weights, and copies those into
// the run folder unless it has them already.
model::BaseRecord restore_with_base(const Job& job, const ResumePoint& start, Optimizer& optimizer,
                                    runtime::Group& world, runtime::Stream& stream);

}  // namespace triax::train
