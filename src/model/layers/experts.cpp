#include "model/layers/experts.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/layers/mlp.h"

namespace triax::model {
namespace {

using enum Dispatch::Direction;

// In an evaluation, other ranks may have far more tokens than this one.
constexpr int64_t least_scoring_capacity = 256;

}  // namespace

// A quarter more than an even share, which a balanced router seldom exceeds.
int64_t expert_capacity(const ExpertConfig& experts, int64_t tokens, int expert_ranks) {
  const int64_t most =
      expert_ranks * tokens * std::min(experts.per_token, experts.count / expert_ranks);
  return std::min(most, ceil_div(5 * tokens * experts.per_token, 4));
}

Experts::Experts(const Context& context, const std::string& name, int64_t block)
    : context_(context),
      width_(context.model.mlp_width(block) / context.tensor_ranks.size()),
      router_(context, name + ".router", block),
      up_(context, name + ".experts.up",
          column_weight(context.model, context.model.up_segments(block))),
      down_(context, name + ".experts.down",
            row_weight(context.model, context.model.mlp_width(block))) {}

void Experts::expand(const Tensor& input, Saved& saved, const MicroBatch& batch) const {
  const MlpConfig& config = context_.model.block.mlp;
  const runtime::Buffer gathered = context_.gather(input);
  const Tensor all = value_or(gathered, input);
  router_.forward(all, saved.router);
  int64_t capacity = expert_capacity(config.experts, all.rows, context_.expert_ranks.size());
  if (is_spread() && !batch.training) capacity = std::max(capacity, least_scoring_capacity);
  saved.dispatch = Dispatch(context_, sort_picks(saved), capacity);

  // Each sorted row holds an input until its round gives the output.
  saved.outputs = context_.pick_rows(all, *saved.tokens);
  saved.input = context_.take(capacity, all.cols);
  saved.up = context_.take(capacity, (config.gated ? 2 : 1) * width_);
  const runtime::Buffer activated = context_.take(capacity, width_);
  const runtime::Buffer lined_up =
      is_spread() ? context_.take(capacity, all.cols) : runtime::Buffer();
  const Tensor outputs = value_or(lined_up, *saved.outputs);
  for (int64_t round = saved.dispatch.rounds() - 1; round >= 0; --round) {
    const std::vector<int64_t> starts = saved.dispatch.starts(round);
    receive_and_expand(*saved.outputs, round, saved);
    activate(saved.up->slice_rows(0, starts.back()), activated->slice_rows(0, starts.back()),
             context_);
    down_.forward(*activated, outputs, starts);
    saved.dispatch.move(from_experts, round, *saved.outputs, outputs);
  }
}

// A dry run takes the router to be balanced.
std::vector<int64_t> Experts::sort_picks(Saved& saved) const {
  const Tensor picks = *saved.router.picks;
  saved.tokens = context_.arena.take(DType::int32, 1, picks.size());
  saved.places = context_.arena.take(DType::int32, picks.rows, picks.cols);
  std::vector<int64_t> counts(router_.weight.rows);
  if (context_.stream.is_dry()) {
    for (int64_t expert = 0; expert < std::ssize(counts); ++expert) {
      counts[expert] = picks.size() * (expert + 1) / std::ssize(counts) -
                       picks.size() * expert / std::ssize(counts);
    }
    return counts;
  }
  for (const int32_t expert : saved.router.picks_on_host) ++counts[expert];
  std::vector<int64_t> next(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), next.begin(), int64_t{0});
  std::vector<int32_t> tokens(picks.size());
  std::vector<int32_t> places(picks.size());
  for (int64_t pick = 0; pick < picks.size(); ++pick) {
    places[pick] = static_cast<int32_t>(next[saved.router.picks_on_host[pick]]++);
    tokens[places[pick]] = static_cast<int32_t>(pick / picks.cols);
  }
  context_.stream.upload(tokens.data(), *saved.tokens);
  context_.stream.upload(places.data(), *saved.places);
  return counts;
}

void Experts::receive_and_expand(const Tensor& sorted, int64_t round, const Saved& saved) const {
  saved.dispatch.move(to_experts, round, sorted, *saved.input);
  up_.forward(*saved.input, *saved.up, saved.dispatch.starts(round));
}

runtime::Buffer Experts::mix(const Saved& saved, const Tensor& weights) const {
  runtime::Buffer partial = context_.take(saved.places->rows, saved.outputs->cols);
  context_.stream.run(runtime::MixRows{*saved.outputs, *saved.places, weights, *partial});
  return context_.finish_product(std::move(partial));
}

runtime::Buffer Experts::project(const Saved& saved, const Bypass& bypass) const {
  runtime::Buffer output = mix(saved, *saved.router.weights);
  if (!bypass.residual) return output;
  context_.stream.run(runtime::AddBranch{
      .branch = *output, .residual = bypass.residual, .out = *output, .dropout = bypass.dropout});
  return output;
}

runtime::Buffer Experts::backward_input(const Tensor& input, const Tensor& d_output, Saved saved,
                                        const MicroBatch& batch) const {
  const runtime::Buffer gathered = context_.gather(input);
  const runtime::Buffer d_weights =
      context_.arena.take(DType::fp32, d_output.rows, saved.places->cols);
  context_.stream.run(runtime::MixRowsBackward{.in = *saved.outputs,
                                               .picks = *saved.places,
                                               .weights = *saved.router.weights,
                                               .d_out = d_output,
                                               .d_in = *saved.outputs,
                                               .d_weights = *d_weights});
  if (!context_.unsplits()) {
    context_.tensor_ranks.run({runtime::Collective::Kind::all_reduce, {*d_weights}},
                              context_.stream);
  }
  backward_rounds(value_or(gathered, input), saved);
  runtime::Buffer d_input = mix(saved, {});
  router_.backward(value_or(gathered, input), *d_weights, *d_input, saved.router, batch);
  return d_input;
}

void Experts::backward_rounds(const Tensor& input, const Saved& saved) const {
  const int64_t capacity = saved.input->rows;
  const auto if_spread = [&](int64_t rows) {
    return is_spread() ? context_.take(rows, input.cols) : runtime::Buffer();
  };
  const runtime::Buffer activated = context_.take(capacity, width_);
  const runtime::Buffer lined_up = if_spread(capacity);
  const runtime::Buffer sorted = if_spread(saved.outputs->rows);
  if (saved.dispatch.rounds() > 1) {
    context_.stream.run(runtime::Embedding{.ids = *saved.tokens, .table = input, .out = *sorted});
  }
  const Tensor gradients = value_or(lined_up, *saved.outputs);
  for (int64_t round = 0; round < saved.dispatch.rounds(); ++round) {
    const std::vector<int64_t> starts = saved.dispatch.starts(round);
    const Tensor up = saved.up->slice_rows(0, starts.back());
    const Tensor middle = activated->slice_rows(0, starts.back());
    if (round > 0) receive_and_expand(*sorted, round, saved);
    saved.dispatch.move(to_experts, round, *saved.outputs, gradients);
    activate(up, middle, context_);
    down_.backward_weights(middle, gradients, starts);
    down_.backward_input(gradients, middle, starts);
    const Tensor d_up = activate_backward(up, middle, context_);
    up_.backward_weights(*saved.input, d_up, starts);
    up_.backward_input(d_up, gradients, starts);
    saved.dispatch.move(from_experts, round, *saved.outputs, gradients);
  }
}

}  // namespace triax::model
