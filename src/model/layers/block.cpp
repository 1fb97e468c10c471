#include "model/layers/block.h"

#include <utility>

namespace triax::model {

Block::Block(const Context& context, int64_t index)
    : context_(context),
      attention_(context, Branch::Kind::attention, index),
      mlp_(context, Branch::Kind::mlp, index) {}

void Block::prepare(Saved& saved, const MicroBatch& batch) const {
  attention_.prepare(saved.attention, batch);
  saved.mlp.input = attention_.finish(saved.attention, batch);
  mlp_.prepare(saved.mlp, batch);
}

runtime::Buffer Block::forward(runtime::Buffer input, const MicroBatch& batch) {
  Saved saved{.attention = {.input = std::move(input)}};
  prepare(saved, batch);
  runtime::Buffer output = mlp_.finish(saved.mlp, batch);
  if (!batch.training) return output;

  if (context_.recompute == Recompute::selective) {
    attention_.drop_cheap_results(saved.attention);
    mlp_.drop_cheap_results(saved.mlp);
  } else if (context_.recompute == Recompute::full) {
    saved = {.attention = {.input = std::move(saved.attention.input)}};
  }
  saved_.emplace(batch.index, std::move(saved));
  return output;
}

runtime::Buffer Block::backward_input(runtime::Buffer d_output, const MicroBatch& batch) {
  Saved& saved = saved_.at(batch.index);
  if (context_.recompute == Recompute::full) prepare(saved, batch);
  runtime::Buffer d_middle = mlp_.backward_input(std::move(d_output), saved.mlp, batch);
  return attention_.backward_input(std::move(d_middle), saved.attention, batch);
}

void Block::backward_weights(const MicroBatch& batch) {
  const Saved& saved = saved_.at(batch.index);
  attention_.backward_weights(saved.attention);
  mlp_.backward_weights(saved.mlp);
  saved_.erase(batch.index);
}

std::vector<Parameter*> Block::parameters() {
  std::vector<Parameter*> all = attention_.parameters();
  for (Parameter* parameter : mlp_.parameters()) all.push_back(parameter);
  return all;
}

}  // namespace triax::model
