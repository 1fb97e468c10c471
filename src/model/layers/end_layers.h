// The layers before and after the blocks, which may share the token table.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/layers/layer.h"
#include "model/layers/layer_norm.h"

namespace triax::model {

// Token embeddings, and any learned positions. The tables are split by rows among the tensor ranks,
// unevenly if need be. Any padding exists only in memory.
class InputLayer final : public Layer {
 public:
  explicit InputLayer(const Context& context);

  // It has no input, and gives no gradient back.
  runtime::Buffer forward(runtime::Buffer /*input*/, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& batch) override;
  std::vector<Parameter*> parameters() override { return present(tokens_, positions_); }
  LayerTraits traits() const override { return {.backward_reads_weights = false}; }

 private:
  const Context& context_;
  Parameter tokens_;
  std::optional<Parameter> positions_;
  std::map<int, runtime::Buffer> d_sum_;  // by micro-batch, for all tokens
};

// The last norm, the logits and the loss, split by vocabulary among the tensor ranks.
//
// Logits exist for one chunk of tokens at a time. So in training the forward pass computes the
// loss and all gradients, and the backward pass only hands over the input's.
class OutputLayer final : public Layer {
 public:
  explicit OutputLayer(const Context& context);

  // Fills in the micro-batch's results. It has no output, and is given no gradient.
  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer /*d_output*/, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& /*batch*/) override {}
  std::vector<Parameter*> parameters() override;
  LayerTraits traits() const override {
    return {.adds_gradients = LayerTraits::Pass::forward, .backward_reads_weights = false};
  }

 private:
  void project(const Tensor& normed, const Tensor& logits) const;
  Tensor unpadded(const Tensor& logits) const;
  void find_statistics(const Tensor& logits, const Tensor& targets, const Tensor& statistics) const;
  void rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const;
  // `d_normed` is absent unless training. The chunk has the memory of `room` rows.
  void score_chunk(const Tensor& normed, const Tensor& d_normed, Range rows, int64_t room,
                   const MicroBatch& batch) const;

  const Context& context_;
  LayerNorm norm_;
  Parameter table_;
  std::map<int, runtime::Buffer> d_input_;  // by micro-batch
};

}  // namespace triax::model
