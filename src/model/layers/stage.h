// A run of consecutive layers: what one pipeline action passes a micro-batch through.
#pragma once

#include <memory>
#include <vector>

#include "base/arithmetic.h"
#include "model/layers/layer.h"

namespace triax::model {

class Stage {
 public:
  // The stage with the first block also has the input layer; that with the last, the output layer.
  Stage(const Context& context, Range blocks);

  const std::vector<std::unique_ptr<Layer>>& layers() const { return layers_; }

  // The first stage's input and the last stage's output are empty, as are their gradients.
  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch, ParameterStore& store);
  // Both halves of the backward pass, so that each layer's saved buffers are freed early.
  runtime::Buffer backward(runtime::Buffer d_output, const MicroBatch& batch,
                           ParameterStore& store);
  runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch,
                                 ParameterStore& store);
  void backward_weights(const MicroBatch& batch, ParameterStore& store);

 private:
  runtime::Buffer layer_backward_input(size_t index, runtime::Buffer d_output,
                                       const MicroBatch& batch, ParameterStore& store);
  void layer_backward_weights(size_t index, const MicroBatch& batch, ParameterStore& store);

  std::vector<std::unique_ptr<Layer>> layers_;
};

}  // namespace triax::model
