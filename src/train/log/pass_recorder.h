// Times the passes of one step on every pipeline rank, for the report's picture of the pipeline.
#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "model/engine/engine.h"
#include "model/schedule/pass_span.h"

namespace triax::train {

// It waits for the stream around every pass, so it is meant for few steps.
class PassRecorder {
 public:
  // Collective, so that the ranks' clocks start together.
  PassRecorder(model::Engine& engine, runtime::Mesh& mesh, runtime::Stream& stream);
  PassRecorder(const PassRecorder&) = delete;
  PassRecorder& operator=(const PassRecorder&) = delete;
  ~PassRecorder() { engine_.observe(nullptr); }

  // Collective. A JSON list with the spans of each rank of this rank's pipeline.
  std::string gather() const;

 private:
  model::Engine& engine_;
  runtime::Mesh& mesh_;
  Stopwatch clock_;
  std::vector<model::PassSpan> spans_;
};

}  // namespace triax::train
