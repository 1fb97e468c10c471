#include "model/layers/stage.h"

#include <utility>

#include "model/layers/block.h"
#include "model/layers/end_layers.h"

namespace triax::model {

using Pass = Layer::LayerTraits::Pass;

Stage::Stage(const Context& context, Range blocks) {
  if (blocks.begin == 0) layers_.push_back(std::make_unique<InputLayer>(context));
  for (int64_t index = blocks.begin; index < blocks.end; ++index) {
    layers_.push_back(std::make_unique<Block>(context, index));
  }
  if (blocks.end == context.model.layers) layers_.push_back(std::make_unique<OutputLayer>(context));
}

runtime::Buffer Stage::forward(runtime::Buffer input, const MicroBatch& batch,
                               ParameterStore& store) {
  for (size_t index = 0; index < layers_.size(); ++index) {
    Layer& layer = *layers_[index];
    const bool adds_gradients = batch.training && layer.traits().adds_gradients == Pass::forward;
    store.open_weights(layer, index + 1 < layers_.size() ? layers_[index + 1].get() : nullptr);
    if (adds_gradients) store.open_gradients(layer);
    input = layer.forward(std::move(input), batch);
    store.close_weights(layer);
    if (adds_gradients) store.close_gradients(layer, batch);
  }
  return input;
}

runtime::Buffer Stage::backward(runtime::Buffer d_output, const MicroBatch& batch,
                                ParameterStore& store) {
  for (size_t index = layers_.size(); index-- > 0;) {
    d_output = layer_backward_input(index, std::move(d_output), batch, store);
    layer_backward_weights(index, batch, store);
  }
  return d_output;
}

runtime::Buffer Stage::backward_input(runtime::Buffer d_output, const MicroBatch& batch,
                                      ParameterStore& store) {
  for (size_t index = layers_.size(); index-- > 0;) {
    d_output = layer_backward_input(index, std::move(d_output), batch, store);
  }
  return d_output;
}

void Stage::backward_weights(const MicroBatch& batch, ParameterStore& store) {
  for (size_t index = layers_.size(); index-- > 0;) layer_backward_weights(index, batch, store);
}

runtime::Buffer Stage::layer_backward_input(size_t index, runtime::Buffer d_output,
                                            const MicroBatch& batch, ParameterStore& store) {
  Layer& layer = *layers_[index];
  if (!layer.traits().backward_reads_weights) {
    return layer.backward_input(std::move(d_output), batch);
  }
  const Layer* next = index > 0 ? layers_[index - 1].get() : nullptr;
  store.open_weights(layer, next && next->traits().backward_reads_weights ? next : nullptr);
  const bool adds_gradients = layer.traits().adds_gradients == Pass::backward_input;
  if (adds_gradients) store.open_gradients(layer);
  runtime::Buffer d_input = layer.backward_input(std::move(d_output), batch);
  store.close_weights(layer);
  if (!adds_gradients) return d_input;
  layer.backward_weights(batch);
  store.close_gradients(layer, batch);
  return d_input;
}

void Stage::layer_backward_weights(size_t index, const MicroBatch& batch, ParameterStore& store) {
  Layer& layer = *layers_[index];
  if (layer.traits().adds_gradients != Pass::backward_weights) return;
  store.open_gradients(layer);
  layer.backward_weights(batch);
  store.close_gradients(layer, batch);
}

}  // namespace triax::model
