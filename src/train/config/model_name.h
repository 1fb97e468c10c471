// How a run names a model or a tokenizer: by an absolute path, or else by its name on the Hub.
#pragma once

#include <functional>
#include <string>

#include "base/config.h"

namespace triax::train {

// Gives the folder of a MODEL, which it may download. Paths in `name` are relative to `base`.
using FindModel = std::function<Path(const std::string& name, const Path& base, bool with_weights)>;

struct FoundModel {
  Path name;
  Path folder;
};

FoundModel locate_model(const Config& value, bool with_weights, const FindModel& find_model);

// The name as a file in `folder` has it. A path is relative, so that a project can move as a whole,
// and starts with a dot, which no Hub name does.
std::string name_seen_from(const Path& folder, const Path& name);
Path name_meant_in(const Path& folder, const std::string& text);  // the reverse

// Whether `value` names this model, or the run that has this checkpoint. Neither need still exist.
bool names_model(const Config& value, const Path& name);

}  // namespace triax::train
