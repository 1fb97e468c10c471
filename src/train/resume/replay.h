// Finds again the samples that a past step trained on, from the run folder's history.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"
#include "train/config/model_name.h"

namespace triax::train {

struct ReplayedSample {
  std::string source;
  int64_t index = 0;  // within the source, counting on through its epochs
  int64_t epoch = 0;  // from 1
  std::string text;   // bytes, which may start or end within a character
};

// Throws InputError if the run has no such step, or its data has changed since.
std::vector<ReplayedSample> replay_step(const Path& run, int64_t step,
                                        const std::vector<std::string>& overrides,
                                        const FindModel& find_model);

}  // namespace triax::train
