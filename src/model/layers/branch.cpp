#include "model/layers/branch.h"

#include <fmt/core.h>

#include <utility>

namespace triax::model {
namespace {

// The gate (0) or the input (1) of SwiGLU.
Tensor half_of(const Tensor& fused, int64_t index) {
  return fused.slice_cols(index * (fused.cols / 2), fused.cols / 2);
}

}  // namespace

Branch::Branch(const Context& context, Kind kind, int64_t block)
    : context_(context),
      kind_(kind),
      block_(block),
      name_(fmt::format("blocks.{}.{}", block, kind == Kind::mlp ? "mlp" : "attention")),
      norm_(context, name_ + ".norm"),
      expand_(kind == Kind::mlp
                  ? ColumnLinear(context, name_ + ".up", context.model.up_segments())
                  : ColumnLinear(context, name_ + ".qkv", context.model.qkv_segments())),
      contract_(kind == Kind::mlp ? RowLinear(context, name_ + ".down", context.model.mlp_hidden)
                                  : RowLinear(context, name_ + ".out", context.model.hidden)),
      attention_(context, block) {}

void Branch::prepare(Saved& saved, const MicroBatch& batch) const {
  saved.normed = norm_.forward(*saved.input, saved.norm);
  saved.expanded = expand_.forward(*saved.normed);
  if (kind_ == Kind::attention) {
    attend(saved, batch);
  } else {
    activate(saved);
  }
}

runtime::Buffer Branch::finish(const Saved& saved, const MicroBatch& batch) const {
  return contract_.forward(*saved.mixed, *saved.input, dropout_at(name_, batch, context_));
}

void Branch::drop_cheap_results(Saved& saved) const {
  saved.normed = {};
  if (kind_ == Kind::mlp) saved.mixed = {};
}

runtime::Buffer Branch::backward_input(runtime::Buffer d_output, Saved& saved,
                                       const MicroBatch& batch) const {
  if (!saved.normed) saved.normed = norm_.forward(*saved.input, saved.norm);
  if (!saved.mixed) activate(saved);

  saved.d_branch = gradient_before_dropout(*d_output, dropout_at(name_, batch, context_), context_);
  runtime::Buffer d_mixed = contract_.backward_input(value_or(saved.d_branch, *d_output));
  saved.d_expanded = mix_backward(std::move(d_mixed), saved, batch);
  saved.expanded = {};
  saved.log_sum = {};

  runtime::Buffer d_input = expand_.backward_input(*saved.d_expanded);
  norm_.backward_input(*saved.input, *d_input, *d_output, saved.norm);
  saved.input = {};
  if (!saved.d_branch) saved.d_branch = std::move(d_output);
  return d_input;
}

void Branch::backward_weights(const Saved& saved) const {
  contract_.backward_weights(*saved.mixed, *saved.d_branch);
  expand_.backward_weights(*saved.normed, *saved.d_expanded);
  norm_.backward_weights(saved.norm);
}

std::vector<Parameter*> Branch::parameters() {
  std::vector<Parameter*> all;
  for (const auto& some : {norm_.parameters(), expand_.parameters(), contract_.parameters()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

void Branch::attend(Saved& saved, const MicroBatch& batch) const {
  saved.mixed = context_.take(batch.tokens(), contract_.weight.cols);
  saved.log_sum = attention_.forward(*saved.expanded, *saved.mixed, batch);
  if (batch.kept_rows && block_ == context_.model.layers - 1) {
    saved.mixed = context_.pick_rows(*saved.mixed, batch.kept_rows);
    saved.input = context_.pick_rows(*saved.input, batch.kept_rows);
  }
}

void Branch::activate(Saved& saved) const {
  const Tensor& expanded = *saved.expanded;
  saved.mixed = context_.take(expanded.rows, contract_.weight.cols);
  if (context_.model.gates()) {
    context_.stream.run(runtime::SwiGlu{
        .gate = half_of(expanded, 0), .up = half_of(expanded, 1), .out = *saved.mixed});
  } else {
    context_.stream.run(runtime::Activation{.in = expanded, .out = *saved.mixed});
  }
}

runtime::Buffer Branch::mix_backward(runtime::Buffer d_mixed, Saved& saved,
                                     const MicroBatch& batch) const {
  const Tensor expanded = *saved.expanded;
  if (kind_ == Kind::attention) {
    return attention_.backward(expanded, *saved.mixed, *saved.log_sum, *d_mixed, batch);
  }
  if (!context_.model.gates()) {
    context_.stream.run(
        runtime::ActivationBackward{.in = expanded, .d_out = *d_mixed, .d_in = *d_mixed});
    return d_mixed;
  }
  const Tensor gate = half_of(expanded, 0);
  const Tensor up = half_of(expanded, 1);
  context_.stream.run(runtime::SwiGluBackward{
      .gate = gate, .up = up, .d_out = *d_mixed, .d_gate = gate, .d_up = up});
  return std::move(saved.expanded);
}

}  // namespace triax::model
