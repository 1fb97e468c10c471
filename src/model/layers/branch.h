// Half of a transformer block: output = input + dropout(contract(mix(expand(norm(input))))).
// `mix` is attention in the first half, and GELU or SwiGLU in the second.
#pragma once

#include <string>
#include <vector>

#include "model/layers/attention.h"
#include "model/layers/layer.h"
#include "model/layers/layer_norm.h"
#include "model/layers/linear.h"

namespace triax::model {

class Branch {
 public:
  enum class Kind { attention, mlp };

  struct Saved {
    runtime::Buffer input;
    LayerNorm::Saved norm;
    runtime::Buffer normed;
    runtime::Buffer expanded;
    runtime::Buffer mixed;
    runtime::Buffer log_sum;  // attention's
    // From backward_input to backward_weights:
    runtime::Buffer d_expanded;
    runtime::Buffer d_branch;
  };

  Branch(const Context& context, Kind kind, int64_t block);

  // The forward pass has two parts, since recomputing the second half of a block needs only one.
  void prepare(Saved& saved, const MicroBatch& batch) const;  // from saved.input to saved.mixed
  runtime::Buffer finish(const Saved& saved, const MicroBatch& batch) const;

  // Frees what selective recomputation does not keep. backward_input computes it again.
  void drop_cheap_results(Saved& saved) const;

  runtime::Buffer backward_input(runtime::Buffer d_output, Saved& saved,
                                 const MicroBatch& batch) const;
  void backward_weights(const Saved& saved) const;

  std::vector<Parameter*> parameters();

 private:
  void attend(Saved& saved, const MicroBatch& batch) const;
  void activate(Saved& saved) const;
  runtime::Buffer mix_backward(runtime::Buffer d_mixed, Saved& saved,
                               const MicroBatch& batch) const;

  const Context& context_;
  Kind kind_;
  int64_t block_;
  std::string name_;
  LayerNorm norm_;
  ColumnLinear expand_;
  RowLinear contract_;
  SelfAttention attention_;
};

}  // namespace triax::model
