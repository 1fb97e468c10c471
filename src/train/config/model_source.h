// Opens the model that `model.from` names.
#pragma once

#include <optional>

#include "model/checkpoint/stored_model.h"
#include "train/config/model_name.h"
#include "train/config/run_state.h"

namespace triax::train {

struct ModelSource {
  Path name;  // for a run folder, that of the checkpoint that was taken
  model::StoredModel model;
};

// If the checkpoint that the job goes on from descends from that model, it stands in for it: the
// model itself may have moved on, or be out of reach.
ModelSource open_source(const Config& from, const Path& output,
                        const std::optional<Path>& resume_from, const FindModel& find_model);

// Those of the checkpoint that the job will go on from, if there is one.
std::optional<StoredSettings> settings_to_resume(const Path& output,
                                                 const std::optional<Path>& resume_from);

// The `model.from` of the run that saved `state` in the folder `checkpoint`, if it had one.
std::optional<Path> source_name_of(const RunState& state, const Path& checkpoint);

}  // namespace triax::train
