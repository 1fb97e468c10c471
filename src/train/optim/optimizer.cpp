#include "train/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>

#include "runtime/comm/host.h"

namespace triax::train {
namespace {

runtime::FlatBuffer take_moments(const std::vector<Share>& shares, runtime::Arena& arena) {
  std::vector<runtime::FlatBuffer::Shape> shapes;
  shapes.reserve(shares.size());
  for (const Share& share : shares) shapes.push_back({share.master.rows, share.master.cols});
  return {arena, DType::fp32, shapes};
}

}  // namespace

Optimizer::Optimizer(const OptimizerConfig& config, ZeroStore& store, const model::Context& context,
                     runtime::Mesh& mesh)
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
  std::vector<TensorSlice> slices;
  for (const Share& share : store_.shares()) {
    std::ranges::move(share.slices(share.master), std::back_inserter(slices));
  }
  fill(slices);
  adopt_masters();
}

void Optimizer::restore(const Fill& fill) {
  clear();
  fill(state_slices(false));
  adopt_masters();
}

void Optimizer::clear() {
  store_.settle();
  for (const Share& share : store_.shares()) context_.stream.run(runtime::Zero{share.master});
  context_.stream.run(runtime::Zero{moment1_.whole()});
  context_.stream.run(runtime::Zero{moment2_.whole()});
}

void Optimizer::adopt_masters() {
  for (const Share& share : store_.shares()) {
    if (share.weight.dtype == DType::fp32) continue;
    context_.stream.run(runtime::Copy{.in = share.master, .out = share.weight});
  }
  store_.publish_weights();
}

std::vector<TensorSlice> Optimizer::slices_to_save() {
  store_.settle();
  return state_slices(true);
}

std::vector<TensorSlice> Optimizer::state_slices(bool primary_only) const {
  std::vector<TensorSlice> slices;
  for (size_t i = 0; i < store_.shares().size(); ++i) {
    const Share& share = store_.shares()[i];
    if (primary_only && !share.primary) continue;
    for (const auto& [prefix, values] :
         {std::pair("", share.master), {"moment1/", moment1_[i]}, {"moment2/", moment2_[i]}}) {
      for (TensorSlice& slice : share.slices(values)) {
        slice.name.insert(0, prefix);
        slices.push_back(std::move(slice));
      }
    }
  }
  return slices;
}

double Optimizer::gradient_norm() {
  const std::vector<Share>& shares = store_.shares();
  const runtime::Buffer results = context_.arena.take(DType::fp32, 1, std::ssize(shares));
  context_.stream.run(runtime::Zero{*results});
  for (int64_t i = 0; i < results->cols; ++i) {
    if (!shares[i].primary) continue;
    context_.stream.run(
        runtime::SumOfSquares{.in = shares[i].gradient.flat(), .out = results->slice_cols(i, 1)});
  }
  for (runtime::Group* group :
       {&mesh_.group(runtime::Axis::data), &mesh_.group(runtime::Axis::tensor)}) {
    group->run({runtime::Collective::Kind::all_reduce, {*results}}, context_.stream);
  }
  std::vector<float> own(shares.size());
  context_.stream.download(*results, own.data());

  std::vector<double> squares =
      runtime::concatenate_over(mesh_.group(runtime::Axis::pipeline), {own.begin(), own.end()});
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
    context_.stream.run(runtime::AdamW{
        .gradient = share.gradient.flat(),
        .master = share.master.flat(),
        .moment1 = moment1_[i].flat(),
        .moment2 = moment2_[i].flat(),
        .rounded = share.weight.dtype == DType::fp32 ? Tensor() : share.weight.flat(),
        .gradient_scale = static_cast<float>(scale),
        .lr = lr,
        .beta1 = config_.betas[0],
        .beta2 = config_.betas[1],
        .epsilon = config_.epsilon,
        .weight_decay = share.parameter->spec.decay ? config_.weight_decay : 0,
        .step = step});
  }
  store_.publish_weights();
}

}  // namespace triax::train
