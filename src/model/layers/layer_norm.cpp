#include "model/layers/layer_norm.h"

#include <utility>

#include "model/layers/unsplit.h"

namespace triax::model {
namespace {

Parameter norm_parameter(const Context& context, std::string name, Role role,
                         const LayerNorm::Options& options) {
  ParameterSpec spec{.name = std::move(name),
                     .role = role,
                     .rows = options.width,
                     .mean = role == Role::gain ? 1.0F : 0.0F};
  if (options.ranks_differ && !context.unsplits())
    spec.replicated_over = runtime::replica_axes.with(runtime::Axis::tensor);
  return {std::move(spec), context.tensor_ranks};
}

}  // namespace

LayerNorm::LayerNorm(const Context& context, const std::string& name)
    : LayerNorm(
          context, name,
          {context.model.hidden, context.model.block.norm.has_bias(), context.splits_tokens()}) {}

LayerNorm::LayerNorm(const Context& context, const std::string& name, const Options& options)
    : context_(context),
      joins_rows_(options.ranks_differ && context.unsplits()),
      gain_(norm_parameter(context, name + ".weight", Role::gain, options)) {
  if (options.has_bias) bias_ = norm_parameter(context, name + ".bias", Role::bias, options);
}

runtime::Buffer LayerNorm::forward(const Tensor& input, Saved& saved) const {
  if (!saved.statistics) saved.statistics = context_.arena.take(DType::fp32, input.rows, 2);
  runtime::Buffer output = context_.take(input.rows, input.cols);
  context_.stream.run(
      runtime::Norm{.in = input,
                    .gain = gain_.weight.flat(),
                    .bias = weight_or_absent(bias_),
                    .out = *output,
                    .statistics = *saved.statistics,
                    .epsilon = static_cast<float>(context_.model.block.norm.epsilon)});
  return output;
}

void LayerNorm::backward_input(const Tensor& input, const Tensor& gradient,
                               const Tensor& d_residual, Saved& saved) const {
  saved.gradients = context_.arena.take(DType::fp32, bias_ ? 2 : 1, input.cols);
  const runtime::NormBackward own{.in = input,
                                  .gain = gain_.weight.flat(),
                                  .statistics = *saved.statistics,
                                  .d_out = gradient,
                                  .d_residual = d_residual,
                                  .d_in = gradient,
                                  .d_gain = saved.gradients->slice_rows(0, 1),
                                  .d_bias = bias_ ? saved.gradients->slice_rows(1, 1) : Tensor()};
  joins_rows_ ? run_with_all_rows(own) : context_.stream.run(own);
  saved.statistics = {};
}

// The second run overwrites the parameters' gradients with those of all tokens.
void LayerNorm::run_with_all_rows(runtime::NormBackward op) const {
  const Segments rows = {op.in.rows * context_.tensor_ranks.size()};
  const runtime::Buffer input = join_rows(op.in, rows, context_);
  const runtime::Buffer statistics = join_rows(op.statistics, rows, context_);
  const runtime::Buffer gradient = join_rows(op.d_out, rows, context_);
  context_.stream.run(op);
  op.in = *input;
  op.statistics = *statistics;
  op.d_in = op.d_out = *gradient;
  op.d_residual = {};
  context_.stream.run(op);
}

void LayerNorm::backward_weights(const Saved& saved) const {
  if (!gain_.gradient) return;
  runtime::add_to(gain_.gradient.flat(), saved.gradients->slice_rows(0, 1), context_.stream);
  if (!bias_) return;
  runtime::add_to(bias_->gradient.flat(), saved.gradients->slice_rows(1, 1), context_.stream);
}

}  // namespace triax::model
