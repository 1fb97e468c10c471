// The low-rank adapters of one linear layer (LoRA), which add scale × B·A·input to its output.
//
// A fused matrix may have an adapter for each of its parts. Their A matrices are stacked into one
// parameter, and so are their B matrices. The one that meets the layer's split side is split in the
// same way, and all tensor ranks have the other whole, so adapters add no communication to a pass.
#pragma once

#include <string>
#include <vector>

#include "model/layers/context.h"
#include "model/layers/parameter.h"

namespace triax::model {

class Adapter {
 public:
  struct Saved {
    runtime::Buffer narrow;    // [tokens, adapters × rank]: scale × A·input
    runtime::Buffer d_narrow;  // the gradient of A·input
  };

  // Each target is a run of the weight's segments.
  Adapter(const Context& context, const std::string& name, const Parameter& weight,
          const std::vector<Range>& targets);

  // All take every token's rows. The forward pass has two steps, as recomputation needs only one.
  void narrow(const Tensor& input, Saved& saved) const;
  void add_to_output(const Tensor& output, const Saved& saved) const;
  void add_to_input_gradient(const Tensor& d_input, const Tensor& d_output, Saved& saved) const;
  void backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const;

  std::vector<Parameter*> parameters() { return {&a_, &b_}; }

 private:
  // One adapter on this rank.
  struct Part {
    int64_t output;  // its first column
    int64_t narrow;  // likewise
    int64_t b_row;
    int64_t width;
    std::vector<int64_t> segments;  // over all ranks
  };

  void scale(const Tensor& narrow) const;

  const Context& context_;
  int64_t rank_;
  Parameter a_;
  Parameter b_;
  std::vector<Part> parts_;
};

}  // namespace triax::model
