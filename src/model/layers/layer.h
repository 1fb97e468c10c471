// The units that a stage runs in turn, and that ZeRO gathers and reduces one at a time.
#pragma once

#include <string_view>
#include <vector>

#include "model/layers/context.h"
#include "model/layers/micro_batch.h"
#include "model/layers/parameter.h"
#include "runtime/device/arena.h"

namespace triax::model {

// Buffers passed in and out are the rank's own rows of the residual stream, or their gradients.
// What a layer saves for a micro-batch is freed by its backward_weights.
class Layer {
 public:
  // Tells the stage in which passes this layer needs its weights and gradient buffers.
  struct LayerTraits {
    bool gradients_in_forward = false;
    bool backward_reads_weights = true;
  };

  Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  virtual runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) = 0;
  virtual runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) = 0;
  // Adds to the parameters' gradients. It reads no weight.
  virtual void backward_weights(const MicroBatch& batch) = 0;

  virtual std::vector<Parameter*> parameters() = 0;
  virtual LayerTraits traits() const { return {}; }
};

// Keeps the parameters' values, and sets a layer's views for as long as it needs them.
class ParameterStore {
 public:
  virtual ~ParameterStore() = default;

  // `next`, if not null, is the layer whose weights will be opened next.
  virtual void open_weights(const Layer& layer, const Layer* next) = 0;
  virtual void close_weights(const Layer& layer) = 0;

  virtual void open_gradients(const Layer& layer) = 0;
  virtual void close_gradients(const Layer& layer, bool ends_step) = 0;
};

// The dropout mask for the rank's own rows. Each `site` in the model gets its own random stream.
inline runtime::Dropout dropout_at(std::string_view site, const MicroBatch& batch,
                                   const Context& context) {
  if (!batch.training || context.model.dropout == 0) return {};
  return {.probability = static_cast<float>(context.model.dropout),
          .key = derive_key(batch.dropout_key, site),
          .first_row = batch.first_token + context.own_rows(batch.tokens()).begin};
}

}  // namespace triax::model
