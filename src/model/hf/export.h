// Writes a model as a folder that Hugging Face's transformers loads.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "base/files.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

struct ExportSettings {
  DType dtype = DType::fp32;
  int64_t shard_bytes = 5'000'000'000;  // the most in a file, unless one tensor is larger
  int64_t band_values = 4 << 20;        // how many are in memory at a time
  Heartbeat heartbeat = [] {};          // may throw, to give up
};

// The folder appears whole or not at all. Throws InputError if it exists and is not an empty
// folder, or if transformers has no such model. Gives the bytes of the weights.
int64_t export_model(StoredModel model, const Path& folder, const ExportSettings& settings);

// The same for the model's adapters, as a folder that PEFT loads. If their base has no name, or is
// no longer there, it is written too, into the subfolder `base`.
int64_t export_adapter(const StoredModel& model, const Path& folder,
                       const ExportSettings& settings);

}  // namespace triax::model
