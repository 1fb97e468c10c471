// What a MODEL on the command line or in a file stands for.
#pragma once

#include <string>

#include "model/checkpoint/stored_model.h"
#include "model/load/find_model.h"
#include "model/load/open_model.h"

namespace triax::app {

// The folder for `open_model`. A Hub model that triax cannot run is refused before its weights are
// downloaded.
inline Path find_whole_model(const std::string& name, const Path& base = {}) {
  return model::find_model(name, base, model::ModelFiles::all, model::check_hugging_face_settings);
}

// The callback through which `train`, which knows nothing of the Hub, finds a run file's models.
inline Path find_model_folder(const std::string& name, const Path& base, bool with_weights) {
  return with_weights ? find_whole_model(name, base)
                      : model::find_model(name, base, model::ModelFiles::tokenizer);
}

}  // namespace triax::app
