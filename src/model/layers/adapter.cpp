#include "model/layers/adapter.h"

#include <cmath>

#include "model/layers/unsplit.h"

namespace triax::model {
namespace {

// It keeps the layer's split only if that is along `side`. Otherwise each tensor rank has a part
// of its gradient, unless the products are unsplit.
Parameter sharing_split(ParameterSpec spec, const Parameter& weight, ParameterSpec::Split side,
                        const Context& context) {
  if (weight.spec.split == side) {
    spec.split = side;
  } else if (!context.unsplits()) {
    spec.replicated_over = runtime::replica_axes.with(runtime::Axis::tensor);
  }
  return {std::move(spec), context.tensor_ranks};
}

// Its first values have the variance of PEFT's.
ParameterSpec spec_of_a(const std::string& name, const Parameter& weight, int64_t rows) {
  return {.name = name + ".lora_a",
          .role = Role::adapter,
          .rows = rows,
          .cols = weight.spec.cols,
          .deviation = static_cast<float>(1 / std::sqrt(3.0 * weight.spec.cols))};
}

ParameterSpec spec_of_b(const std::string& name, const Parameter& weight,
                        const std::vector<Range>& targets, int64_t rank) {
  ParameterSpec spec{.name = name + ".lora_b", .role = Role::adapter, .cols = rank};
  for (const Range target : targets) {
    for (int64_t segment = target.begin; segment < target.end; ++segment) {
      spec.rows += spec.segments.emplace_back(weight.spec.segments[segment]);
    }
  }
  return spec;
}

}  // namespace

Adapter::Adapter(const Context& context, const std::string& name, const Parameter& weight,
                 const std::vector<Range>& targets)
    : context_(context),
      rank_(context.model.lora->rank),
      a_(sharing_split(spec_of_a(name, weight, std::ssize(targets) * rank_), weight,
                       ParameterSpec::Split::cols, context)),
      b_(sharing_split(spec_of_b(name, weight, targets, rank_), weight, ParameterSpec::Split::rows,
                       context)) {
  std::vector<int64_t> starts = {0};
  for (const Region& region : weight.regions) starts.push_back(starts.back() + region.rows.size());
  const auto segments = weight.spec.segments.begin();
  int64_t b_row = 0;
  for (const Range target : targets) {
    const int64_t width = starts[target.end] - starts[target.begin];
    parts_.push_back({starts[target.begin],
                      std::ssize(parts_) * rank_,
                      b_row,
                      width,
                      {segments + target.begin, segments + target.end}});
    b_row += width;
  }
}

void Adapter::scale(const Tensor& narrow) const {
  const auto factor = static_cast<float>(context_.model.lora->scale());
  context_.stream.run(runtime::ScaledSum{.a = narrow, .out = narrow, .a_factor = factor});
}

void Adapter::narrow(const Tensor& input, Saved& saved) const {
  if (context_.unsplits() && a_.spec.split != ParameterSpec::Split::none) {
    saved.narrow = unsplit_product(input, a_.weight, true, {a_.spec.cols}, context_);
  } else {
    saved.narrow = context_.take(input.rows, a_.rows);
    context_.stream.run(
        runtime::Matmul{.a = input, .b = a_.weight, .out = *saved.narrow, .transpose_b = true});
  }
  scale(*saved.narrow);
}

void Adapter::add_to_output(const Tensor& output, const Saved& saved) const {
  for (const Part& part : parts_) {
    context_.stream.run(runtime::Matmul{.a = saved.narrow->slice_cols(part.narrow, rank_),
                                        .b = b_.weight.slice_rows(part.b_row, part.width),
                                        .out = output.slice_cols(part.output, part.width),
                                        .transpose_b = true,
                                        .accumulate = true});
  }
}

void Adapter::add_to_input_gradient(const Tensor& d_input, const Tensor& d_output,
                                    Saved& saved) const {
  saved.d_narrow = context_.take(d_output.rows, a_.rows);
  for (const Part& part : parts_) {
    const runtime::Matmul op{.a = d_output.slice_cols(part.output, part.width),
                             .b = b_.weight.slice_rows(part.b_row, part.width),
                             .out = saved.d_narrow->slice_cols(part.narrow, rank_)};
    if (context_.unsplits() && b_.spec.split != ParameterSpec::Split::none) {
      context_.stream.run(
          runtime::Copy{*unsplit_product(op.a, op.b, false, part.segments, context_), op.out});
    } else {
      context_.stream.run(op);
    }
  }
  scale(*saved.d_narrow);
  context_.stream.run(
      runtime::Matmul{.a = *saved.d_narrow, .b = a_.weight, .out = d_input, .accumulate = true});
}

void Adapter::backward_weights(const Tensor& input, const Tensor& d_output,
                               const Saved& saved) const {
  const auto add_product = [&](const Tensor& left, const Tensor& right, const Tensor& gradient) {
    context_.stream.run(runtime::Matmul{
        .a = left, .b = right, .out = gradient, .transpose_a = true, .accumulate = true});
  };
  add_product(*saved.d_narrow, input, a_.gradient);
  for (const Part& part : parts_) {
    add_product(d_output.slice_cols(part.output, part.width),
                saved.narrow->slice_cols(part.narrow, rank_),
                b_.gradient.slice_rows(part.b_row, part.width));
  }
}

}  // namespace triax::model
