// A block's MLP over one tensor rank's columns: the `up` projection, the activation, and the `down`
// projection.
#pragma once

#include <string>
#include <vector>

#include "model/layers/linear.h"

namespace triax::model {

// What lies between the projections. `up` has any gate's columns, and then the input's.
void activate(const Tensor& up, const Tensor& activated, const Context& context);
// Gives the gradient of `up`: in its place if it is gated, and else in that of `d_activated`.
Tensor activate_backward(const Tensor& up, const Tensor& d_activated, const Context& context,
                         const Tensor& d_bias = {});

class Mlp {
 public:
  struct Saved {
    runtime::Buffer up;  // [tokens, the rank's columns], after those of any gate
    runtime::Buffer activated;
    Linear::Saved up_layer;
    Linear::Saved down_layer;
    runtime::Buffer d_up;       // from backward_input to backward_weights
    runtime::Buffer d_up_bias;  // likewise, where the activation's gradient sums it
  };

  Mlp(const Context& context, const std::string& name, int64_t block);

  // The forward pass has two steps, since recomputation seldom needs the second.
  void expand(const Tensor& input, Saved& saved) const;
  runtime::Buffer project(Saved& saved, const Bypass& bypass) const {
    return down_.forward(*saved.activated, bypass, saved.down_layer);
  }
  void skip_projection(Saved& saved) const {
    down_.save_for_backward(*saved.activated, saved.down_layer);
  }
  void activate(Saved& saved) const;  // from saved.up to saved.activated

  // `d_output` covers all tokens, and the result the rank's own rows.
  runtime::Buffer backward_input(const Tensor& d_output, Saved& saved) const;
  void backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const;

  std::vector<Parameter*> parameters() { return join({up_.parameters(), down_.parameters()}); }

 private:
  runtime::Buffer activation_backward(runtime::Buffer d_activated, Saved& saved) const;

  const Context& context_;
  ColumnLinear up_;
  RowLinear down_;
};

}  // namespace triax::model
