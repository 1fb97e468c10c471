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
  // The rows of the output matrix that a rank has at hand, without their padding.
  struct Table {
    Tensor weight;
    Tensor scales;
    int64_t first_id;
    int64_t padded_rows;
    int shards;  // among which the vocabulary is split
  };
  // Some of a micro-batch's rows, with the memory of `room`.
  struct Chunk {
    Range rows;
    int64_t room;
    Tensor normed;    // of all rows
    Tensor d_normed;  // likewise; absent unless training
  };

  Table own_table() const;
  void project(const Table& table, const Tensor& normed, const Tensor& logits) const;
  void rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const;
  // Finds the losses and d_normed of the chunk. It leaves the gradient of the logits in
  // `kept_d_logits`, if that is given, and else adds to that of the table.
  void score(const Table& table, const Chunk& chunk, const MicroBatch& batch,
             const Tensor& kept_d_logits = {}) const;
  // Each tensor rank scores some of the rows against the whole table.
  void score_unsplit(const Table& whole, const Chunk& chunk, const MicroBatch& batch) const;
  void add_gradient(const Tensor& d_logits, const Tensor& hidden) const;

  const Context& context_;
  LayerNorm norm_;
  Parameter table_;
  std::map<int, runtime::Buffer> d_input_;  // by micro-batch
};

}  // namespace triax::model
