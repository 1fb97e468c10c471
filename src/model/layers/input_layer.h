// Token embeddings, and any learned positions. The tables are split by rows among the tensor ranks,
// unevenly if need be, so the vocabulary is never padded.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/layers/layer.h"

namespace triax::model {

// The output layer's matrix has the same description, but for its name and tie.
ParameterSpec token_table_spec(const ModelConfig& model);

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

}  // namespace triax::model
