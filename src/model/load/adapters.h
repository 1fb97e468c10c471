// Models that are a frozen base and adapters. A run keeps its base once, beside its checkpoints.
#pragma once

#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

// The folder of checkpoints whose step 0 is the base, within a run's folder of checkpoints.
inline Path base_folder(const Path& checkpoints) { return checkpoints / "base"; }

// What a checkpoint knows its base by.
std::string base_checksum(const Checkpoint& base);

// Throws InputError if the base is missing, or is another.
Checkpoint open_base(const Checkpoint& adapters, const std::string& checksum);

// Makes `load_alone` give the base's weights with the adapters merged in.
void attach_adapter(StoredAdapter adapter, StoredModel& model);

}  // namespace triax::model
