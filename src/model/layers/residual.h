// What surrounds one sublayer of a block. Either norm may be absent.
//
//   output = stream + dropout(post_norm(sublayer(norm(input))))
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/layers/layer.h"
#include "model/layers/layer_norm.h"
#include "model/layers/linear.h"

namespace triax::model {

class Residual {
 public:
  struct Saved {
    runtime::Buffer input;
    LayerNorm::Saved norm;
    runtime::Buffer normed;
    runtime::Buffer sublayer_output;  // if a norm follows it
    LayerNorm::Saved post_norm;
    runtime::Buffer d_output;
    runtime::Buffer d_changed;  // the sublayer's output's, where that is not d_output

    Tensor sublayer_input() const { return value_or(normed, *input); }
    Tensor d_sublayer() const { return value_or(d_changed, *d_output); }  // for all tokens
  };
  // The sublayer's last step.
  using Project = std::function<runtime::Buffer(const Bypass&)>;

  // `name` is the sublayer's, and also keys its dropout.
  Residual(const Context& context, std::string name);

  // From saved.input to the sublayer's input.
  Tensor enter(Saved& saved) const;
  runtime::Buffer leave(const Tensor& stream, const Project& project, Saved& saved,
                        const MicroBatch& batch) const;

  // Gives saved.d_sublayer().
  Tensor leave_backward(runtime::Buffer d_output, Saved& saved, const MicroBatch& batch) const;
  // Overwrites the `gradient` of the sublayer's input with that of saved.input, plus `d_stream`.
  void enter_backward(const Tensor& gradient, const Tensor& d_stream, Saved& saved) const;
  void backward_weights(const Saved& saved) const;

  std::vector<Parameter*> parameters() {
    return join({parameters_of(norm_), parameters_of(post_norm_)});
  }

 private:
  const Context& context_;
  std::string name_;
  std::optional<LayerNorm> norm_;
  std::optional<LayerNorm> post_norm_;
};

}  // namespace triax::model
