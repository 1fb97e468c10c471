// A pre-norm transformer block, and what it keeps under each kind of recomputation.
#pragma once

#include <map>
#include <vector>

#include "model/layers/branch.h"
#include "model/layers/layer.h"

namespace triax::model {

class Block final : public Layer {
 public:
  Block(const Context& context, int64_t index);

  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& batch) override;
  std::vector<Parameter*> parameters() override;

 private:
  struct Saved {
    Branch::Saved attention;
    Branch::Saved mlp;
  };

  // From the block's input to all that the backward pass reads.
  void prepare(Saved& saved, const MicroBatch& batch) const;

  const Context& context_;
  Branch attention_;
  Branch mlp_;
  std::map<int, Saved> saved_;  // by micro-batch
};

}  // namespace triax::model
