// A transformer block, and what it keeps under each kind of recomputation:
//
//   middle = input + attention(input)
//   output = middle + mlp(middle), or with a parallel residual, middle + mlp(input)
//
// Residual has the norms and the dropout around each sublayer.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/layers/attention.h"
#include "model/layers/experts.h"
#include "model/layers/layer.h"
#include "model/layers/mlp.h"
#include "model/layers/residual.h"

namespace triax::model {

class Block final : public Layer {
 public:
  Block(const Context& context, int64_t index);

  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& batch) override;
  std::vector<Parameter*> parameters() override;
  LayerTraits traits() const override;

 private:
  struct Saved {
    Residual::Saved around_attention;
    Attention::Saved attention;
    Residual::Saved around_mlp;
    Mlp::Saved mlp;
    Experts::Saved experts;
  };

  // Fills `saved` from its input. Without `needs_output` it may stop early and give nothing.
  runtime::Buffer compute(Saved& saved, const MicroBatch& batch, bool needs_output) const;

  const Context& context_;
  bool is_last_;
  Residual around_attention_;
  Attention attention_;
  Residual around_mlp_;
  std::optional<Mlp> mlp_;  // a block has one of these two
  std::optional<Experts> experts_;
  std::map<int, Saved> saved_;  // by micro-batch
};

}  // namespace triax::model
