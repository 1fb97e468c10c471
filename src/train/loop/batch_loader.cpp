#include "train/loop/batch_loader.h"

namespace triax::train {

void BatchLoader::restart(const RunState& state) {
  next_ = {};  // waits for the thread, which reads skips_
  skips_ = state.skips;
  tokens_ = state.progress.tokens;
  read_ahead(state.blend);
}

LoadedStep BatchLoader::take() {
  LoadedStep step = next_.get();
  tokens_ += step.batch.sequences.size() * step.batch.length;
  read_ahead(step.blend);
  return step;
}

void BatchLoader::read_ahead(const corpus::BlendPosition& position) {
  next_ = std::async(std::launch::async, [this, position, size = schedule_.batch_size(tokens_)] {
    corpus::Blend blend(dataset_.sources(), position);
    const std::vector<corpus::Draw> draws = draw_batch(blend, skips_, size);
    const auto read = [&](int64_t index, corpus::Sample& sample) {
      dataset_.read(draws[index].source, draws[index].index, sample);
    };
    return LoadedStep{worker_.read_batch({0, size}, read), blend.position()};
  });
}

}  // namespace triax::train
