// Where a job starts: from nothing, from its own newest checkpoint, or from another run's.
#pragma once

#include <optional>
#include <vector>

#include "model/checkpoint/folder.h"
#include "train/config/run_state.h"

namespace triax::train {

struct ResumeRequest {
  const RunConfig& config;  // with its precision
  const corpus::Dataset& dataset;
  bool allow_changes = false;
  std::optional<Path> resume_from;
  bool precision_is_auto = false;  // then it may change with the device
  ResumeSettings settings{config, dataset};
};

struct ResumePoint {
  std::optional<model::Checkpoint> checkpoint;
  RunState state;  // with the job's settings
  std::vector<Change> changes;
  std::vector<model::SetAside> damaged;
  bool is_evaluated = false;  // whether the log has an evaluation of this checkpoint
};

// Collective. Throws InputError, listing them, if the settings have changes that are not allowed.
ResumePoint find_resume_point(const ResumeRequest& request, runtime::Group& world);

}  // namespace triax::train
