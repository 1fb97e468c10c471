// Layer normalisation of the rank's own rows. Every tensor rank has the same gain and bias.
#pragma once

#include <string>

#include "model/context.h"
#include "model/parameter.h"

namespace triax {

class LayerNorm {
 public:
  struct Saved {
    Buffer statistics;
    Buffer gradients;  // [2, hidden]: this micro-batch's, of the gain and of the bias
  };

  LayerNorm(const Context& context, const std::string& name);

  Buffer forward(const Tensor& input, Saved& saved) const;
  // Turns `gradient` from the output's into the input's, plus the optional `d_residual`.
  void backward_input(const Tensor& input, const Tensor& gradient, const Tensor& d_residual,
                      Saved& saved) const;
  void backward_weights(const Saved& saved) const;

  Parameter gain;
  Parameter bias;

 private:
  const Context& context_;
};

}  // namespace triax
