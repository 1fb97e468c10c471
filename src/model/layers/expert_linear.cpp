#include "model/layers/expert_linear.h"

#include <utility>

#include "model/layers/linear.h"
#include "model/layers/unsplit.h"

namespace triax::model {
namespace {

using Split = ParameterSpec::Split;

Parameter stacked(const Context& context, std::string name, ParameterSpec spec) {
  const int64_t experts = context.model.block.mlp.experts.count;
  spec.segments = std::vector(experts * spec.segments.size(), spec.segments[0]);
  spec.rows *= experts;
  spec.name = std::move(name);
  return {std::move(spec), context.tensor_ranks, context.expert_ranks};
}

}  // namespace

ExpertLinear::ExpertLinear(const Context& context, const std::string& name,
                           const ParameterSpec& spec)
    : context_(context), weight_(stacked(context, name + ".weight", spec)) {
  if (context.model.block.mlp.bias) bias_ = stacked(context, name + ".bias", bias_beside(spec));
}

// Every tensor rank computes all of an unsplit product.
void ExpertLinear::multiply(runtime::Matmul op, Split depth, Starts starts) const {
  op.in_int8 = context_.in_int8;
  if (!context_.unsplits() || weight_.spec.split != depth) {
    return context_.stream.run(runtime::GroupedMatmul{op, starts});
  }
  const ParameterSpec& spec = weight_.spec;
  const size_t of_expert = spec.segments.size() / context_.model.block.mlp.experts.count;
  const Segments segments =
      depth == Split::cols ? Segments{spec.cols} : Segments(of_expert, spec.segments[0]);
  const runtime::Buffer a = join_columns(op.a, segments, {0, op.a.rows}, context_);
  const runtime::Buffer b = depth == Split::cols
                                ? join_columns(op.b, segments, {0, op.b.rows}, context_)
                                : join_rows(op.b, spec.segments, context_);
  op.a = *a;
  op.b = *b;
  context_.stream.run(runtime::GroupedMatmul{op, starts});
}

// Of partial sums, only the first gets the bias.
void ExpertLinear::forward(const Tensor& input, const Tensor& output, Starts starts) const {
  const bool is_partial = weight_.spec.split == Split::cols && !context_.unsplits();
  const bool adds_bias = bias_ && (!is_partial || context_.tensor_ranks.rank() == 0);
  multiply(
      {.a = input,
       .b = weight_.weight,
       .out = output,
       .bias = adds_bias ? bias_->weight.reshape(std::ssize(starts) - 1, output.cols) : Tensor(),
       .transpose_b = true,
       .b_scales = weight_.scales},
      Split::cols, starts);
}

void ExpertLinear::backward_input(const Tensor& d_output, const Tensor& d_input,
                                  Starts starts) const {
  multiply({d_output, weight_.weight, d_input}, Split::rows, starts);
}

void ExpertLinear::backward_weights(const Tensor& input, const Tensor& d_output,
                                    Starts starts) const {
  if (!weight_.gradient) return;
  const runtime::GroupedMatmul op{{.a = d_output,
                                   .b = input,
                                   .out = weight_.gradient,
                                   .transpose_a = true,
                                   .accumulate = true,
                                   .in_int8 = context_.in_int8},
                                  starts};
  context_.stream.run(op);
  for (int64_t expert = 0; bias_ && expert < op.groups(); ++expert) {
    context_.stream.run(runtime::SumRows{.in = op.group(expert).a,
                                         .out = bias_->gradient.part(expert, op.groups())});
  }
}

}  // namespace triax::model
