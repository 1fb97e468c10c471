#include "model/layers/router.h"

#include <algorithm>

#include "runtime/comm/host.h"

namespace triax::model {

Router::Router(const Context& context, const std::string& name, int64_t block)
    : weight({.name = name + ".weight",
              .role = Role::router,
              .rows = context.model.experts_in(block),
              .cols = context.model.hidden,
              .deviation = static_cast<float>(context.model.init_std)},
             context.tensor_ranks),
      context_(context),
      block_(block) {}

runtime::Route Router::operation(const Saved& saved) const {
  return {*saved.logits, *saved.picks, *saved.weights, context_.model.block.mlp.experts.normalises};
}

void Router::forward(const Tensor& input, Saved& saved) const {
  const int64_t picks = context_.model.block.mlp.experts.per_token;
  saved.logits = context_.arena.take(DType::fp32, input.rows, weight.rows);
  saved.picks = context_.arena.take(DType::int32, input.rows, picks);
  saved.weights = context_.arena.take(DType::fp32, input.rows, picks);
  context_.stream.run(
      runtime::Matmul{.a = input, .b = weight.weight, .out = *saved.logits, .transpose_b = true});
  context_.stream.run(operation(saved));
  if (context_.stream.is_dry()) return;
  saved.picks_on_host.resize(saved.picks->size());
  context_.stream.download(*saved.picks, saved.picks_on_host.data());
}

void Router::backward(const Tensor& input, const Tensor& d_weights, const Tensor& d_input,
                      const Saved& saved, const MicroBatch& batch) const {
  runtime::Stream& stream = context_.stream;
  RouterTotals& totals = *batch.router_totals;
  const runtime::Buffer loads = context_.arena.take(DType::fp32, batch.sequences, weight.rows);
  const runtime::Buffer load_rows = context_.arena.take(DType::int32, 1, input.rows);
  const runtime::Buffer losses = context_.arena.take(DType::fp32, input.rows, 2);
  const runtime::Buffer unrounded = context_.arena.take(DType::fp32, input.rows, weight.rows);
  const runtime::Buffer d_logits = context_.take(input.rows, weight.rows);
  if (!stream.is_dry()) {
    const std::vector<int32_t> sequences = sequences_of_tokens(batch);
    stream.upload(sequences.data(), *load_rows);
    stream.upload(count_loads(sequences, saved, batch).data(), *loads);
  }
  stream.run(runtime::RouteBackward{
      .forward = operation(saved),
      .d_weights = d_weights,
      .loads = *loads,
      .load_rows = *load_rows,
      .d_logits = *unrounded,
      .losses = *losses,
      .balance_scale = static_cast<float>(totals.balance_weight * totals.token_share),
      .z_scale = static_cast<float>(totals.z_weight * totals.token_share)});
  stream.run(runtime::Copy{.in = *unrounded, .out = *d_logits});
  stream.run(
      runtime::Matmul{.a = d_logits->slice_rows(context_.own_rows(input.rows).begin, d_input.rows),
                      .b = weight.weight,
                      .out = d_input,
                      .accumulate = true});
  if (weight.gradient) {
    stream.run(runtime::Matmul{.a = *d_logits,
                               .b = input,
                               .out = weight.gradient,
                               .transpose_a = true,
                               .accumulate = true});
  }
  if (!stream.is_dry()) add_losses(*losses, totals);
}

std::vector<int32_t> Router::sequences_of_tokens(const MicroBatch& batch) const {
  std::vector<int32_t> sequences(batch.tokens());
  int64_t token = context_.context_ranks.rank() * batch.tokens();
  for (int32_t& sequence : sequences) {
    sequence = static_cast<int32_t>(token / batch.length);
    if (token++ % batch.length >= batch.unpadded[sequence]) sequence = -1;
  }
  return sequences;
}

std::vector<float> Router::count_loads(const std::vector<int32_t>& sequences, const Saved& saved,
                                       const MicroBatch& batch) const {
  const int64_t experts = weight.rows;
  std::vector<double> counts(batch.sequences * experts);
  for (int64_t pick = 0; pick < std::ssize(saved.picks_on_host); ++pick) {
    const int32_t sequence = sequences[pick / saved.picks->cols];
    if (sequence < 0) continue;
    ++counts[sequence * experts + saved.picks_on_host[pick]];
    ++batch.router_totals->picks[block_ * experts + saved.picks_on_host[pick]];
  }
  std::vector<float> loads;
  for (const double count : runtime::sum_over(context_.context_ranks, counts)) {
    const int64_t tokens = std::max<int64_t>(1, batch.unpadded[loads.size() / experts]);
    loads.push_back(static_cast<float>(experts * count / tokens));
  }
  return loads;
}

void Router::add_losses(const Tensor& losses, RouterTotals& totals) const {
  std::vector<float> terms(losses.size());
  context_.stream.download(losses, terms.data());
  double sums[2] = {};
  for (size_t i = 0; i < terms.size(); ++i) sums[i % 2] += terms[i];
  totals.balance_loss += runtime::on_fixed_grid(sums[0] * totals.token_share);
  totals.z_loss += runtime::on_fixed_grid(sums[1] * totals.token_share);
}

}  // namespace triax::model
