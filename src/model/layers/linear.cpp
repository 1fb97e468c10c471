#include "model/layers/linear.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "model/layers/unsplit.h"

namespace triax::model {
namespace {

ParameterSpec named(std::string name, ParameterSpec spec) {
  spec.name = std::move(name);
  return spec;
}

}  // namespace

ParameterSpec column_weight(const ModelConfig& model, const std::vector<int64_t>& segments) {
  return {.rows = std::reduce(segments.begin(), segments.end()),
          .cols = model.hidden,
          .split = ParameterSpec::Split::rows,
          .segments = segments,
          .deviation = static_cast<float>(model.init_std)};
}

// The smaller deviation keeps the residual stream's variance from growing with the depth.
ParameterSpec row_weight(const ModelConfig& model, int64_t inputs) {
  return {.rows = model.hidden,
          .cols = inputs,
          .split = ParameterSpec::Split::cols,
          .segments = {model.hidden},
          .deviation = static_cast<float>(model.init_std / std::sqrt(2 * model.layers))};
}

ParameterSpec bias_beside(const ParameterSpec& weight) {
  using enum ParameterSpec::Split;
  return {.role = Role::bias,
          .rows = weight.rows,
          .split = weight.split == rows ? rows : none,
          .segments = weight.segments};
}

Linear::Linear(const Context& context, const std::string& name, const ParameterSpec& weight_spec,
               bool has_bias)
    : weight(named(name + ".weight", weight_spec), context.tensor_ranks), context_(context) {
  if (has_bias) bias.emplace(named(name + ".bias", bias_beside(weight_spec)), context.tensor_ranks);
  if (!context.model.lora) return;
  std::vector<Range> targets;
  for (const LoraConfig::Target& target : context.model.lora->targets) {
    if (name.ends_with(target.layer)) targets.push_back(target.segments);
  }
  if (!targets.empty()) adapter_.emplace(context, name, weight, targets);
}

runtime::Buffer Linear::multiply(const Tensor& input, const Tensor& added_bias, Saved& saved,
                                 const Tensor& residual) const {
  runtime::Buffer output;
  if (context_.unsplits() && weight.spec.split == ParameterSpec::Split::cols) {
    output = unsplit_product(input, weight.weight, true, {weight.spec.cols}, context_);
  } else {
    output = context_.take(input.rows, weight.rows);
    context_.multiply({.a = input,
                       .b = weight.weight,
                       .out = *output,
                       .bias = added_bias,
                       .transpose_b = true,
                       .b_scales = weight.scales,
                       .residual = residual});
  }
  save_for_backward(input, saved);
  if (adapter_) adapter_->add_to_output(*output, saved);
  return output;
}

runtime::Buffer Linear::multiply_back(const Tensor& d_output, Saved& saved) const {
  runtime::Buffer d_input;
  if (context_.unsplits() && weight.spec.split == ParameterSpec::Split::rows) {
    d_input = unsplit_product(d_output, weight.weight, false, weight.spec.segments, context_);
  } else {
    d_input = context_.take(d_output.rows, weight.cols);
    context_.multiply({.a = d_output, .b = weight.weight, .out = *d_input});
  }
  if (adapter_) adapter_->add_to_input_gradient(*d_input, d_output, saved);
  return d_input;
}

void Linear::add_gradients(const Tensor& input, const Tensor& d_output, const Saved& saved,
                           const Tensor& d_bias) const {
  if (adapter_) adapter_->backward_weights(input, d_output, saved);
  if (!weight.gradient) return;
  context_.multiply(
      {.a = d_output, .b = input, .out = weight.gradient, .transpose_a = true, .accumulate = true});
  if (!bias) return;
  context_.stream.run(
      runtime::SumRows{.in = d_bias ? d_bias : d_output, .out = bias->gradient.flat()});
}

ColumnLinear::ColumnLinear(const Context& context, const std::string& name,
                           const std::vector<int64_t>& segments, bool has_bias)
    : Linear(context, name, column_weight(context.model, segments), has_bias) {}

runtime::Buffer ColumnLinear::forward(const Tensor& input, Saved& saved) const {
  const runtime::Buffer gathered = context_.gather(input);
  return multiply(value_or(gathered, input), weight_or_absent(bias), saved);
}

runtime::Buffer ColumnLinear::backward_input(const Tensor& d_output, Saved& saved) const {
  return context_.finish_product(multiply_back(d_output, saved));
}

void ColumnLinear::backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved,
                                    const Tensor& d_bias) const {
  const runtime::Buffer gathered = context_.gather(input);
  add_gradients(value_or(gathered, input), d_output, saved, d_bias);
}

RowLinear::RowLinear(const Context& context, const std::string& name, int64_t inputs, bool has_bias)
    : Linear(context, name, row_weight(context.model, inputs), has_bias) {}

runtime::Buffer RowLinear::forward(const Tensor& input, const Bypass& bypass, Saved& saved) const {
  if (context_.tuning.fuses && context_.tensor_ranks.size() == 1 &&
      bypass.dropout.probability == 0) {
    return multiply(input, weight_or_absent(bias), saved, bypass.residual);
  }
  runtime::Buffer output = context_.finish_product(multiply(input, {}, saved));
  if (!bias && !bypass.residual) return output;
  context_.stream.run(runtime::AddBranch{.branch = *output,
                                         .bias = weight_or_absent(bias),
                                         .residual = bypass.residual,
                                         .out = *output,
                                         .dropout = bypass.dropout});
  return output;
}

runtime::Buffer gradient_before_dropout(const Tensor& d_output, const runtime::Dropout& dropout,
                                        const Context& context) {
  runtime::Buffer masked;
  if (dropout.probability > 0) {
    masked = context.take(d_output.rows, d_output.cols);
    context.stream.run(runtime::AddBranch{.branch = d_output, .out = *masked, .dropout = dropout});
  }
  if (context.splits_tokens()) return context.gather(value_or(masked, d_output));
  return masked;
}

}  // namespace triax::model
