// All that a checkpoint stores about a run, besides its matrices. A field that a stored state lacks
// keeps its default, so a new one needs the default that older runs behaved by.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/tokens/blend.h"
#include "train/config/resume_settings.h"
#include "train/config/training_schedule.h"

namespace triax::train {

struct RecentStep {
  double loss = 0;
  int64_t first_sample = 0;  // the blend's position before it
};

struct RunState {
  Progress progress;
  Progress anchor;           // see TrainingSchedule
  std::optional<double> lr;  // of the last step; the first release did not store it
  LrAnchor lr_anchor;
  int64_t updates = 0;  // steps that were not skipped
  int64_t skipped_in_a_row = 0;
  int64_t validated_step = -1;  // the last one
  int64_t rollbacks = 0;
  corpus::BlendPosition blend;
  std::vector<Range> skips;        // positions in the blend that rollbacks ruled out
  std::vector<RecentStep> recent;  // the spike guard's window, oldest first
  StoredSettings settings;
  std::string origin;  // what --resume-from named, if the run is a branch
};

nlohmann::json state_json(const RunState& state);
std::string format_state(const RunState& state);  // as one line
// Both throw InputError, naming `source`, if they are not given a run's state.
RunState state_from_json(const nlohmann::json& json, const Path& source);
RunState parse_state(std::string_view text, const Path& source);

// The samples of the next batch, passing over the positions in `skips`.
std::vector<corpus::Draw> draw_batch(corpus::Blend& blend, const std::vector<Range>& skips,
                                     int64_t size);

}  // namespace triax::train
