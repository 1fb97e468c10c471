// Opens a model on disk, whether triax or Hugging Face's transformers wrote it.
#pragma once

#include "base/files.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

bool is_hugging_face_folder(const Path& path);
// Runs `open_model`'s checks on everything but the weights, which may be absent.
void check_hugging_face_settings(const Path& folder);

// Takes a run folder, a checkpoint or a Hugging Face folder, and reads no weights. Throws
// InputError for damage, a missing tensor or a setting that triax cannot honour.
StoredModel open_model(const Path& path);

}  // namespace triax::model
