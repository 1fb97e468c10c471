#include "model/branch.h"

#include <fmt/core.h>

#include <utility>

namespace triax {
namespace {

// The queries (0), keys (1) or values (2) of a fused matrix.
Tensor third_of(const Tensor& fused, int64_t index) {
  return fused.slice_cols(index * (fused.cols / 3), fused.cols / 3);
}

// Appends the micro-batch's keys and values to the cache, and makes `attention` read them there.
void use_cache(Attention& attention, const Tensor& cached, const MicroBatch& batch,
               Stream& stream) {
  const int64_t width = attention.k.cols;
  const int64_t capacity = cached.rows / batch.sequences;
  const Tensor keys = cached.slice_cols(0, width);
  const Tensor values = cached.slice_cols(width, width);
  for (int64_t sequence = 0; sequence < batch.sequences; ++sequence) {
    const int64_t from = sequence * batch.length;
    const int64_t to = sequence * capacity + batch.cache->filled;
    stream.run(Copy{.in = attention.k.slice_rows(from, batch.length),
                    .out = keys.slice_rows(to, batch.length)});
    stream.run(Copy{.in = attention.v.slice_rows(from, batch.length),
                    .out = values.slice_rows(to, batch.length)});
  }
  attention.k = keys;
  attention.v = values;
}

}  // namespace

Branch::Branch(const Context& context, Kind kind, int64_t block)
    : context_(context),
      kind_(kind),
      block_(block),
      name_(fmt::format("blocks.{}.{}", block, kind == Kind::mlp ? "mlp" : "attention")),
      norm_(context, name_ + ".norm"),
      expand_(kind == Kind::mlp
                  ? ColumnLinear(context, name_ + ".up", context.model.mlp_hidden, 1)
                  : ColumnLinear(context, name_ + ".qkv", 3 * context.model.hidden, 3)),
      contract_(kind == Kind::mlp ? RowLinear(context, name_ + ".down", context.model.mlp_hidden)
                                  : RowLinear(context, name_ + ".out", context.model.hidden)) {}

void Branch::prepare(Saved& saved, const MicroBatch& batch) const {
  saved.normed = norm_.forward(*saved.input, saved.norm);
  saved.expanded = expand_.forward(*saved.normed);
  if (kind_ == Kind::attention) {
    attend(saved, batch);
  } else {
    activate(saved);
  }
}

Buffer Branch::finish(const Saved& saved, const MicroBatch& batch) const {
  return contract_.forward(*saved.mixed, *saved.input, dropout_at(name_, batch, context_));
}

void Branch::drop_cheap_results(Saved& saved) const {
  saved.normed = {};
  if (kind_ == Kind::mlp) saved.mixed = {};
}

Buffer Branch::backward_input(Buffer d_output, Saved& saved, const MicroBatch& batch) const {
  if (!saved.normed) saved.normed = norm_.forward(*saved.input, saved.norm);
  if (!saved.mixed) activate(saved);

  saved.d_branch = gradient_before_dropout(*d_output, dropout_at(name_, batch, context_), context_);
  Buffer d_mixed = contract_.backward_input(value_or(saved.d_branch, *d_output));
  saved.d_expanded = mix_backward(std::move(d_mixed), saved, batch);
  saved.expanded = {};
  saved.log_sum = {};

  Buffer d_input = expand_.backward_input(*saved.d_expanded);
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
  return {&norm_.gain,   &norm_.bias,       &expand_.weight,
          &expand_.bias, &contract_.weight, &contract_.bias};
}

Attention Branch::attention_of(const Saved& saved, const MicroBatch& batch) const {
  return {.q = third_of(*saved.expanded, 0),
          .k = third_of(*saved.expanded, 1),
          .v = third_of(*saved.expanded, 2),
          .out = *saved.mixed,
          .log_sum = *saved.log_sum,
          .first_key = batch.first_key,
          .last_key = batch.last_key,
          .sequences = batch.sequences,
          .head_size = context_.model.head_size()};
}

void Branch::attend(Saved& saved, const MicroBatch& batch) const {
  const int64_t width = contract_.weight.cols;
  const int64_t heads = width / context_.model.head_size();
  saved.mixed = context_.take(batch.tokens(), width);
  saved.log_sum = context_.arena.take(DType::fp32, batch.sequences * heads, batch.length);
  Attention attention = attention_of(saved, batch);
  if (batch.cache) use_cache(attention, batch.cache->blocks[block_], batch, context_.stream);
  context_.stream.run(attention);
}

void Branch::activate(Saved& saved) const {
  saved.mixed = context_.take(saved.expanded->rows, saved.expanded->cols);
  context_.stream.run(Activation{.in = *saved.expanded, .out = *saved.mixed});
}

Buffer Branch::mix_backward(Buffer d_mixed, const Saved& saved, const MicroBatch& batch) const {
  if (kind_ == Kind::mlp) {
    context_.stream.run(
        ActivationBackward{.in = *saved.expanded, .d_out = *d_mixed, .d_in = *d_mixed});
    return d_mixed;
  }
  Buffer d_expanded = context_.take(saved.expanded->rows, saved.expanded->cols);
  context_.stream.run(AttentionBackward{.forward = attention_of(saved, batch),
                                        .d_out = *d_mixed,
                                        .d_q = third_of(*d_expanded, 0),
                                        .d_k = third_of(*d_expanded, 1),
                                        .d_v = third_of(*d_expanded, 2)});
  return d_expanded;
}

}  // namespace triax
