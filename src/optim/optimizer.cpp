#include "optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>

#include "comm/host.h"

namespace triax {
namespace {

FlatBuffer take_moments(const std::vector<Share>& shares, Arena& arena) {
  std::vector<FlatBuffer::Shape> shapes;
  shapes.reserve(shares.size());
  for (const Share& share : shares) shapes.push_back({share.master.rows, share.master.cols});
  return {arena, DType::fp32, shapes};
}

}  // namespace

Optimizer::Optimizer(const OptimizerConfig& config, ZeroStore& store, const Context& context,
                     Mesh& mesh)
    : config_(config),
      store_(store),
      context_(context),
      mesh_(mesh),
      moment1_(take_moments(store.shares(), context.arena)),
      moment2_(take_moments(store.shares(), context.arena)) {}

void Optimizer::initialise(uint64_t seed) {
  clear();
  for (const Share& share : store_.shares()) {
    share.parameter->initialise(seed, share.rows, share.master, context_.stream);
  }
  adopt_masters();
}

void Optimizer::start_from(const Fill& fill) {
  clear();
  std::vector<Piece> pieces;
  for (const Share& share : store_.shares()) {
    std::ranges::move(share.pieces(share.master), std::back_inserter(pieces));
  }
  fill(pieces);
  adopt_masters();
}

void Optimizer::restore(const Fill& fill) {
  clear();
  fill(state_pieces(false));
  adopt_masters();
}

void Optimizer::clear() {
  store_.settle();
  for (const Share& share : store_.shares()) context_.stream.run(Zero{share.master});
  context_.stream.run(Zero{moment1_.whole()});
  context_.stream.run(Zero{moment2_.whole()});
}

void Optimizer::adopt_masters() {
  for (const Share& share : store_.shares()) {
    if (share.weight.dtype == DType::fp32) continue;
    context_.stream.run(Copy{.in = share.master, .out = share.weight});
  }
  store_.publish_weights();
}

std::vector<Piece> Optimizer::pieces_to_save() {
  store_.settle();
  return state_pieces(true);
}

std::vector<Piece> Optimizer::state_pieces(bool primary_only) const {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < store_.shares().size(); ++i) {
    const Share& share = store_.shares()[i];
    if (primary_only && !share.primary) continue;
    for (const auto& [prefix, values] :
         {std::pair("", share.master), {"moment1/", moment1_[i]}, {"moment2/", moment2_[i]}}) {
      for (Piece& piece : share.pieces(values)) {
        piece.name.insert(0, prefix);
        pieces.push_back(std::move(piece));
      }
    }
  }
  return pieces;
}

double Optimizer::gradient_norm() {
  const std::vector<Share>& shares = store_.shares();
  const Buffer results = context_.arena.take(DType::fp32, 1, std::ssize(shares));
  context_.stream.run(Zero{*results});
  for (int64_t i = 0; i < results->cols; ++i) {
    if (!shares[i].primary) continue;
    context_.stream.run(
        SumOfSquares{.in = shares[i].gradient.flat(), .out = results->slice_cols(i, 1)});
  }
  for (Group* group : {mesh_.data.get(), mesh_.tensor.get()}) {
    group->run({Collective::Kind::all_reduce, {*results}}, context_.stream);
  }
  std::vector<float> own(shares.size());
  context_.stream.download(*results, own.data());

  std::vector<double> squares = concatenate_over(*mesh_.pipeline, {own.begin(), own.end()});
  // Sorted, the parameters' terms add up in one order however the stages divide them.
  if (std::ranges::none_of(squares, [](double value) { return std::isnan(value); })) {
    std::ranges::sort(squares);
  }
  return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
}

void Optimizer::update(double lr, double gradient_norm, int64_t step) {
  const double scale =
      config_.clip_norm > 0 ? std::min(1.0, config_.clip_norm / (gradient_norm + 1e-6)) : 1;
  for (size_t i = 0; i < store_.shares().size(); ++i) {
    const Share& share = store_.shares()[i];
    context_.stream.run(
        AdamW{.gradient = share.gradient.flat(),
              .master = share.master.flat(),
              .moment1 = moment1_[i].flat(),
              .moment2 = moment2_[i].flat(),
              .rounded = share.weight.dtype == DType::fp32 ? Tensor() : share.weight.flat(),
              .gradient_scale = static_cast<float>(scale),
              .lr = lr,
              .beta1 = config_.beta1,
              .beta2 = config_.beta2,
              .epsilon = config_.epsilon,
              .weight_decay = share.parameter->spec.decay ? config_.weight_decay : 0,
              .step = step});
  }
  store_.publish_weights();
}

}  // namespace triax
