// Where a job starts: from nothing, from its own newest checkpoint, or from another run's.
#pragma once

#include <optional>
#include <vector>

#include "model/checkpoint/folder.h"
#include "train/config/run_state.h"

namespace triax::train {

struct StartOptions {
  bool allow_changes = false;
  std::optional<Path> resume_from;
  bool precision_is_auto = false;  // then it may change with the device
  double stall_seconds = model::default_stall_seconds;
};

struct Start {
  std::optional<model::Checkpoint> checkpoint;
  RunState state;  // with the job's recipe
  std::vector<Change> changes;
  std::vector<model::SetAside> damaged;
};

// Collective. Throws InputError, listing them, if the recipe has changes that are not allowed.
Start find_start(const Path& output, const Recipe& recipe, const StartOptions& options,
                 runtime::Group& world);

std::string describe(const Change& change);

}  // namespace triax::train
