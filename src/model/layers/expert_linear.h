// One linear layer of all of a rank's experts. Their matrices are stacked into one parameter, and
// each is split among tensor ranks as in a plain MLP. Products with a split input are partial sums.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/layers/context.h"
#include "model/layers/parameter.h"

namespace triax::model {

class ExpertLinear {
 public:
  using Starts = std::span<const int64_t>;  // of each expert's rows, and then the end

  // `spec` is that of one expert's weight.
  ExpertLinear(const Context& context, const std::string& name, const ParameterSpec& spec);

  void forward(const Tensor& input, const Tensor& output, Starts starts) const;
  void backward_input(const Tensor& d_output, const Tensor& d_input, Starts starts) const;
  void backward_weights(const Tensor& input, const Tensor& d_output, Starts starts) const;

  std::vector<Parameter*> parameters() { return present(weight_, bias_); }

 private:
  // `depth` is the side of the weight that the product sums over.
  void multiply(runtime::Matmul op, ParameterSpec::Split depth, Starts starts) const;

  const Context& context_;
  Parameter weight_;
  std::optional<Parameter> bias_;
};

}  // namespace triax::model
