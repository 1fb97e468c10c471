// When each pass of a step ran, or would run, for the report's pipeline figure.
#pragma once

#include <string>
#include <vector>

#include "model/schedule/schedule.h"

namespace triax::model {

struct PassSpan {
  Action::Kind kind;
  int stage;
  int micro_batch;
  double start;  // in seconds since the step began
  double end;
};

// A JSON list of [kind, stage, micro-batch, start, end]. The kinds are "F" for forward, "B" for
// backward and "W" for the weights' half of a split backward pass.
std::string spans_json(const std::vector<PassSpan>& spans);

}  // namespace triax::model
