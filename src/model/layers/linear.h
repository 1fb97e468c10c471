// The two halves of a tensor-parallel pair of linear layers. The first is split by output columns
// and the second by input rows, so what lies between them needs no communication.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/layers/context.h"
#include "model/layers/parameter.h"

namespace triax::model {

class Linear {
 public:
  std::vector<Parameter*> parameters() { return present(weight, bias); }

  Parameter weight;
  std::optional<Parameter> bias;

 protected:
  Linear(const Context& context, ParameterSpec weight_spec, ParameterSpec bias_spec);

  // The plain layer on this rank's shard, for all tokens.
  runtime::Buffer multiply(const Tensor& input, const Tensor& added_bias) const;
  runtime::Buffer multiply_back(const Tensor& d_output) const;
  void add_gradients(const Tensor& input, const Tensor& d_output) const;

  const Context& context_;
};

// From the rank's own rows to its columns of all rows.
class ColumnLinear : public Linear {
 public:
  ColumnLinear(const Context& context, const std::string& name,
               const std::vector<int64_t>& segments);

  runtime::Buffer forward(const Tensor& input) const;
  runtime::Buffer backward_input(const Tensor& d_output) const;
  // Gathers the input again, so that only the rank's own rows are saved.
  void backward_weights(const Tensor& input, const Tensor& d_output) const;
};

// From the rank's columns of all rows back into its own rows of the residual stream.
class RowLinear : public Linear {
 public:
  RowLinear(const Context& context, const std::string& name, int64_t inputs);

  // residual + dropout(input · weightᵀ + bias)
  runtime::Buffer forward(const Tensor& input, const Tensor& residual,
                          const runtime::Dropout& dropout) const;
  // `d_branch` is the gradient before dropout, for all tokens.
  runtime::Buffer backward_input(const Tensor& d_branch) const { return multiply_back(d_branch); }
  void backward_weights(const Tensor& input, const Tensor& d_branch) const {
    add_gradients(input, d_branch);
  }
};

// The gradient before dropout, for all tokens, from the rank's own rows of the one after it. Empty
// if that is `d_output` itself.
runtime::Buffer gradient_before_dropout(const Tensor& d_output, const runtime::Dropout& dropout,
                                        const Context& context);

}  // namespace triax::model
