#include "train/log/pass_recorder.h"

#include <fmt/ranges.h>

namespace triax::train {

PassRecorder::PassRecorder(model::Engine& engine, runtime::Mesh& mesh, runtime::Stream& stream)
    : engine_(engine), mesh_(mesh) {
  mesh.group(runtime::Axis::pipeline).gather_bytes({});
  clock_ = {};
  engine.observe([this, &stream](const model::Action& pass, bool has_ended) {
    stream.synchronize();
    if (!has_ended) spans_.push_back({pass.kind, pass.stage, pass.micro_batch, clock_.seconds()});
    spans_.back().end = clock_.seconds();
  });
}

std::string PassRecorder::gather() const {
  return fmt::format(
      "[{}]",
      fmt::join(mesh_.group(runtime::Axis::pipeline).gather_bytes(model::spans_json(spans_)),
                ",\n"));
}

}  // namespace triax::train
