#include "train/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "runtime/comm/host.h"

namespace triax::train {
namespace {

bool decays(model::Role role) { return role != model::Role::gain && role != model::Role::bias; }

}  // namespace

Optimizer::Optimizer(const OptimizerConfig& config, ZeroStore& store, const model::Context& context,
                     runtime::Mesh& mesh)
    : config_(config),
      store_(store),
      context_(context),
      mesh_(mesh),
      moment1_(take_moments(false)),
      moment2_(take_moments(true)) {
  if (config.kind != OptimizerConfig::Kind::muon) return;
  muons_.emplace_back(store, moment1_, context, mesh, runtime::replica_axes);
  if (context.model.block.mlp.experts.count == 0) return;
  muons_.emplace_back(store, moment1_, context, mesh, runtime::expert_replica_axes);
}

bool Optimizer::uses_adamw(const Shard& shard) const {
  return !shard.frozen && (config_.kind == OptimizerConfig::Kind::adamw ||
                           shard.parameter->spec.role != model::Role::matrix);
}

runtime::FlatBuffer Optimizer::take_moments(bool of_adamw_only) const {
  std::vector<runtime::FlatBuffer::Shape> shapes;
  for (const Shard& shard : store_.shards()) {
    shapes.push_back(
        {of_adamw_only && !uses_adamw(shard) ? 0 : shard.master.rows, shard.master.cols});
  }
  return {context_.arena, DType::fp32, shapes};
}

void Optimizer::initialise(uint64_t seed, int threads) {
  clear();
  for (const Shard& shard : store_.shards()) {
    if (shard.frozen) continue;
    shard.parameter->initialise(seed, shard.rows, shard.master, context_.stream, threads);
  }
  copy_masters_to_weights();
}

void Optimizer::start_from(const Fill& fill) {
  clear();
  std::vector<TensorSlice> slices;
  for (const Shard& shard : store_.shards()) {
    std::ranges::move(shard.slices(shard.master), std::back_inserter(slices));
  }
  fill(slices);
  copy_masters_to_weights();
}

void Optimizer::restore(const Fill& fill) {
  clear();
  fill(state_slices(false));
  copy_masters_to_weights();
}

void Optimizer::clear() {
  store_.wait_for_weights();
  for (const Shard& shard : store_.shards()) {
    if (!shard.frozen) context_.stream.run(runtime::Zero{shard.master});
  }
  context_.stream.run(runtime::Zero{moment1_.whole()});
  context_.stream.run(runtime::Zero{moment2_.whole()});
}

void Optimizer::copy_masters_to_weights() {
  for (const Shard& shard : store_.shards()) {
    if (shard.frozen || shard.weight.dtype == DType::fp32) continue;
    context_.stream.run(runtime::Copy{.in = shard.master, .out = shard.weight});
  }
  store_.publish_weights(true);
}

std::vector<TensorSlice> Optimizer::frozen_slices(bool primary_only) {
  store_.wait_for_weights();
  std::vector<TensorSlice> slices;
  for (const Shard& shard : store_.shards()) {
    if (!shard.frozen || (primary_only && !shard.primary)) continue;
    std::ranges::move(shard.slices(shard.weight), std::back_inserter(slices));
  }
  return slices;
}

std::vector<TensorSlice> Optimizer::slices_to_save() {
  store_.wait_for_weights();
  return state_slices(true);
}

std::vector<TensorSlice> Optimizer::state_slices(bool primary_only) const {
  std::vector<TensorSlice> slices;
  for (size_t i = 0; i < store_.shards().size(); ++i) {
    const Shard& shard = store_.shards()[i];
    if (primary_only && !shard.primary) continue;
    for (const auto& [prefix, values] :
         {std::pair("", shard.master), {"moment1/", moment1_[i]}, {"moment2/", moment2_[i]}}) {
      for (TensorSlice& slice : shard.slices(values)) {
        slice.name.insert(0, prefix);
        slices.push_back(std::move(slice));
      }
    }
  }
  return slices;
}

double Optimizer::exact_gradient_norm() {
  constexpr int64_t exponents = runtime::SumOfSquares::exponents;
  const runtime::Buffer counters = context_.arena.take(DType::int32, 1, 2 * exponents);
  context_.stream.run(runtime::Zero{*counters});
  for (const Shard& shard : store_.shards()) {
    if (!shard.primary || shard.frozen) continue;
    context_.stream.run(runtime::SumOfSquares{.in = shard.gradient.flat(), .counters = *counters});
  }
  std::vector<uint64_t> own(exponents);
  context_.stream.download(*counters, own.data());
  std::vector<double> halves;  // whose sums over ranks are exact
  for (const uint64_t count : own) {
    halves.insert(halves.end(),
                  {static_cast<double>(count >> 32), static_cast<double>(count & UINT32_MAX)});
  }
  halves = runtime::sum_over(mesh_.world, halves);
  const auto count_of = [&](int64_t field) {
    return 0x1p32 * halves[2 * field] + halves[2 * field + 1];
  };
  // The first exponent is that of zeros, and the last that of infinities and NaN.
  double squares = count_of(exponents - 1) > 0 ? INFINITY : 0;
  for (int field = 1; field < exponents - 1; ++field)
    squares += std::ldexp(count_of(field), field - 127 - 23);
  return std::sqrt(squares);
}

double Optimizer::gradient_norm() {
  if (context_.exact) return exact_gradient_norm();
  const std::vector<Shard>& shards = store_.shards();
  const runtime::Buffer results = context_.arena.take(DType::fp32, 1, std::ssize(shards));
  context_.stream.run(runtime::Zero{*results});
  for (int64_t i = 0; i < results->cols; ++i) {
    if (!shards[i].primary || shards[i].frozen) continue;
    context_.stream.run(
        runtime::SumOfSquares{.in = shards[i].gradient.flat(), .out = results->slice_cols(i, 1)});
  }
  for (runtime::Group* group :
       {&mesh_.group(runtime::replica_axes), &mesh_.group(runtime::Axis::tensor)}) {
    group->run({runtime::Collective::Kind::all_reduce, {*results}}, context_.stream);
  }
  std::vector<float> own(shards.size());
  context_.stream.download(*results, own.data());

  std::vector<double> squares =
      runtime::concatenate_over(mesh_.group(runtime::Axis::pipeline), {own.begin(), own.end()});
  // Sorting makes the sum independent of how the parameters are divided among stages.
  if (std::ranges::none_of(squares, [](double value) { return std::isnan(value); })) {
    std::ranges::sort(squares);
  }
  return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
}

void Optimizer::update(double lr, double gradient_norm, int64_t step) {
  const double scale =
      config_.clip_norm > 0 ? std::min(1.0, config_.clip_norm / (gradient_norm + 1e-6)) : 1;
  for (size_t i = 0; i < store_.shards().size(); ++i) {
    const Shard& shard = store_.shards()[i];
    if (!uses_adamw(shard)) continue;
    context_.stream.run(runtime::AdamW{
        .gradient = shard.gradient.flat(),
        .master = shard.master.flat(),
        .moment1 = moment1_[i].flat(),
        .moment2 = moment2_[i].flat(),
        .rounded = shard.weight.dtype == DType::fp32 ? Tensor() : shard.weight.flat(),
        .gradient_scale = static_cast<float>(scale),
        .lr = lr,
        .beta1 = config_.betas[0],
        .beta2 = config_.betas[1],
        .epsilon = config_.epsilon,
        .weight_decay = decays(shard.parameter->spec.role) ? config_.weight_decay : 0,
        .step = step});
  }
  for (const Muon& muon : muons_) muon.update({lr, config_.momentum, config_.weight_decay, scale});
  store_.publish_weights(false);
}

}  // namespace triax::train
