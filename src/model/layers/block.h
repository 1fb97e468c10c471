// A pre-norm transformer block, and what it keeps under each kind of recomputation:
//
//   middle = input + dropout(attention(norm(input)))
//   output = middle + dropout(mlp(norm(middle)))
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/layers/attention.h"
#include "model/layers/layer.h"
#include "model/layers/layer_norm.h"
#include "model/layers/mlp.h"

namespace triax::model {

class Block final : public Layer {
 public:
  Block(const Context& context, int64_t index);

  runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) override;
  runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) override;
  void backward_weights(const MicroBatch& batch) override;
  std::vector<Parameter*> parameters() override;

 private:
  // What one norm and residual connection keep.
  struct Residual {
    runtime::Buffer input;
    LayerNorm::Saved norm;
    runtime::Buffer normed;
    runtime::Buffer d_sublayer;  // of the sublayer's output, kept for backward_weights

    Tensor normalise(const LayerNorm& layer);
    void backward(const LayerNorm& layer, const Tensor& gradient, runtime::Buffer d_output);
  };
  struct Saved {
    Residual around_attention;
    Attention::Saved attention;
    Residual around_mlp;
    Mlp::Saved mlp;
  };

  runtime::Buffer attention_forward(Saved& saved, const MicroBatch& batch) const;
  // The gradient of the sublayer's output, for all tokens.
  Tensor dropout_backward(const Tensor& d_output, Residual& around, std::string_view site,
                          const MicroBatch& batch) const;

  const Context& context_;
  bool is_last_;
  std::string attention_name_;  // each also keys its sublayer's dropout
  std::string mlp_name_;
  LayerNorm attention_norm_;
  Attention attention_;
  LayerNorm mlp_norm_;
  Mlp mlp_;
  std::map<int, Saved> saved_;  // by micro-batch
};

}  // namespace triax::model
