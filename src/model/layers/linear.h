// The two halves of a tensor-parallel pair of linear layers. The first is split by output columns
// and the second by input rows, so what lies between them needs no communication.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/layers/adapter.h"
#include "model/layers/context.h"
#include "model/layers/parameter.h"

namespace triax::model {

// The parameters of the two halves, but for their names.
ParameterSpec column_weight(const ModelConfig& model, const std::vector<int64_t>& segments);
ParameterSpec row_weight(const ModelConfig& model, int64_t inputs);
ParameterSpec bias_beside(const ParameterSpec& weight);

class Linear {
 public:
  using Saved = Adapter::Saved;

  std::vector<Parameter*> parameters() {
    return join({present(weight, bias), parameters_of(adapter_)});
  }

  // What a forward pass leaves for the backward pass, without its output.
  void save_for_backward(const Tensor& input, Saved& saved) const {
    if (adapter_) adapter_->narrow(input, saved);
  }

  Parameter weight;
  std::optional<Parameter> bias;

 protected:
  Linear(const Context& context, const std::string& name, const ParameterSpec& weight_spec,
         bool has_bias);

  // The plain layer on this rank's shard, for all tokens.
  runtime::Buffer multiply(const Tensor& input, const Tensor& added_bias, Saved& saved,
                           const Tensor& residual = {}) const;
  runtime::Buffer multiply_back(const Tensor& d_output, Saved& saved) const;
  // `d_bias`, if present, is the sum of the rows of `d_output`.
  void add_gradients(const Tensor& input, const Tensor& d_output, const Saved& saved,
                     const Tensor& d_bias = {}) const;

  const Context& context_;
  std::optional<Adapter> adapter_;
};

// From the rank's own rows to its columns of all rows.
class ColumnLinear : public Linear {
 public:
  ColumnLinear(const Context& context, const std::string& name,
               const std::vector<int64_t>& segments, bool has_bias);

  runtime::Buffer forward(const Tensor& input, Saved& saved) const;
  runtime::Buffer backward_input(const Tensor& d_output, Saved& saved) const;
  // Gathers the input again, so that only the rank's own rows are saved.
  void backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved,
                        const Tensor& d_bias = {}) const;
};

// The residual connection around a sublayer. An empty one leaves its output as it is.
struct Bypass {
  Tensor residual;
  runtime::Dropout dropout;  // of the sublayer's output
};

// From the rank's columns of all rows back into its own rows of the residual stream.
class RowLinear : public Linear {
 public:
  RowLinear(const Context& context, const std::string& name, int64_t inputs, bool has_bias);

  // residual + dropout(the layer's output)
  runtime::Buffer forward(const Tensor& input, const Bypass& bypass, Saved& saved) const;
  // `d_output` covers all tokens.
  runtime::Buffer backward_input(const Tensor& d_output, Saved& saved) const {
    return multiply_back(d_output, saved);
  }
  void backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const {
    add_gradients(input, d_output, saved);
  }
};

// Applies the dropout mask to the rank's own rows of a gradient, and gathers all tokens' rows.
// Returns an empty buffer if the result would equal `d_output`.
runtime::Buffer gradient_before_dropout(const Tensor& d_output, const runtime::Dropout& dropout,
                                        const Context& context);

}  // namespace triax::model
