// Finds a model once for all the processes of a job, so that the Hub is asked once.
#pragma once

#include <string>

#include "base/files.h"
#include "runtime/launch/processes.h"

namespace triax::app {

// As find_model_folder. The first rank looks, and tells the rest. Where they cannot see what it
// found, as with a cache on each node's own disk, one rank of their node looks too.
Path find_model_together(const runtime::Processes& processes, const std::string& name,
                         const Path& base, bool with_weights);

}  // namespace triax::app
