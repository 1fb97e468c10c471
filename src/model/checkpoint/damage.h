// The error for a corrupt checkpoint, as opposed to an incompatible one.
#pragma once

#include <string_view>

#include "base/error.h"
#include "base/files.h"

namespace triax::model {

// A file of a checkpoint is missing, or is not what was saved.
class DamagedCheckpoint : public InputError {
 public:
  DamagedCheckpoint(const Path& file, std::string_view cause)
      : InputError("{}: the checkpoint is damaged: {}", file.string(), cause) {}
};

}  // namespace triax::model
