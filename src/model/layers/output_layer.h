// The last norm, the logits and the loss, split by vocabulary among the tensor ranks.
//
// Logits exist for one chunk of tokens at a time. So in training the forward pass computes the
// loss and all gradients, and the backward pass only hands over the input's.
#pragma once

#include <map>
#include <vector>

#include "model/layers/layer.h"
#include "model/layers/layer_norm.h"

namespace triax::model {

class OutputLayer final : public Layer {
 public:
  explicit OutputLayer(const Context& context);

  // Fills in the micro-batch's results. It has no output, and is given no gradient.
  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer /*d_output*/, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& /*batch*/) override {}
  std::vector<Parameter*> parameters() override;
  LayerTraits traits() const override {
    return {.gradients_in_forward = true, .backward_reads_weights = false};
  }

 private:
  runtime::Buffer take_logits(DType dtype, int64_t rows) const;
  Tensor unpadded(const runtime::Buffer& logits) const;
  void project(const Tensor& normed, const Tensor& logits) const;
  runtime::Buffer logits_and_statistics(const Tensor& normed, Range rows, const Tensor& statistics,
                                        const MicroBatch& batch) const;
  void rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const;
  // `d_normed` is absent unless training.
  void score_chunk(const Tensor& normed, const Tensor& d_normed, Range rows,
                   const MicroBatch& batch) const;

  const Context& context_;
  LayerNorm norm_;
  Parameter table_;
  std::map<int, runtime::Buffer> d_input_;  // by micro-batch
};

}  // namespace triax::model
