// What a MODEL on the command line or in a file stands for.
#pragma once

#include <string>

#include "checkpoint/stored_model.h"
#include "hub/hub.h"

namespace triax {

// The folder for `open_model`. A Hub model that triax cannot run is refused before its weights are
// downloaded.
inline Path find_whole_model(const std::string& name, const Path& base = {}) {
  return find_model(name, base, ModelFiles::all, check_hugging_face_settings);
}

// What lets `train`, which knows nothing of the Hub, find a run file's models.
inline Path find_model_folder(const std::string& name, const Path& base, bool with_weights) {
  return with_weights ? find_whole_model(name, base)
                      : find_model(name, base, ModelFiles::tokenizer);
}

}  // namespace triax
