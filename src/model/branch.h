// Half of a transformer block: output = input + dropout(contract(mix(expand(norm(input))))).
// `mix` is attention in the first half, and GELU or SwiGLU in the second.
#pragma once

#include <string>
#include <vector>

#include "model/attention.h"
#include "model/layer.h"
#include "model/layer_norm.h"
#include "model/linear.h"

namespace triax {

class Branch {
 public:
  enum class Kind { attention, mlp };

  struct Saved {
    Buffer input;
    LayerNorm::Saved norm;
    Buffer normed;
    Buffer expanded;
    Buffer mixed;
    Buffer log_sum;  // attention's
    // From backward_input to backward_weights:
    Buffer d_expanded;
    Buffer d_branch;
  };

  Branch(const Context& context, Kind kind, int64_t block);

  // The forward pass has two parts, since recomputing the second half of a block needs only one.
  void prepare(Saved& saved, const MicroBatch& batch) const;  // from saved.input to saved.mixed
  Buffer finish(const Saved& saved, const MicroBatch& batch) const;

  // Frees what selective recomputation does not keep. backward_input computes it again.
  void drop_cheap_results(Saved& saved) const;

  Buffer backward_input(Buffer d_output, Saved& saved, const MicroBatch& batch) const;
  void backward_weights(const Saved& saved) const;

  std::vector<Parameter*> parameters();

 private:
  void attend(Saved& saved, const MicroBatch& batch) const;
  void activate(Saved& saved) const;
  Buffer mix_backward(Buffer d_mixed, Saved& saved, const MicroBatch& batch) const;

  const Context& context_;
  Kind kind_;
  int64_t block_;
  std::string name_;
  LayerNorm norm_;
  ColumnLinear expand_;
  RowLinear contract_;
  SelfAttention attention_;
};

}  // namespace triax
