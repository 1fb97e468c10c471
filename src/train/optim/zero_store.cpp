#include "train/optim/zero_store.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace triax::train {

using Kind = runtime::Collective::Kind;
using Tie = model::ParameterSpec::Tie;

ZeroStore::ZeroStore(const std::vector<model::Layer*>& layers, const model::Context& context,
                     runtime::Mesh& mesh, int stage, bool overlap)
    : context_(context),
      mesh_(mesh),
      stage_(mesh.group(runtime::replica_axes).size() == 1 && !context.exact ? 0 : stage),
      overlap_(overlap) {
  assign_shards(layers);
  take_buffers();
}

void ZeroStore::assign_shards(const std::vector<model::Layer*>& layers) {
  size_t uses = 0;
  for (model::Layer* layer : layers) {
    LayerState& state = layers_.emplace_back();
    state_of_[layer] = &state;
    for (model::Parameter* parameter : layer->parameters()) {
      const model::ParameterSpec& spec = parameter->spec;
      const auto same_name = [&](const Shard& shard) {
        return shard.parameter->spec.name == spec.name;
      };
      const size_t shard = spec.tie == Tie::copy
                               ? std::ranges::find_if(shards_, same_name) - shards_.begin()
                               : shards_.size();
      const bool frozen = context_.model.lora && spec.role != model::Role::adapter;
      state.uses.push_back({parameter, shard, frozen ? 0 : uses++});
      if (!frozen) state.trained.push_back(state.uses.back());
      if (shard < shards_.size()) continue;

      const int replica = replicas_of(*parameter).rank();
      const bool is_copy =
          spec.tie == Tie::copy || (stage_ == 0 && replica > 0) ||
          (spec.split == model::ParameterSpec::Split::none && mesh_.coordinate.tensor > 0);
      shards_.push_back({.parameter = parameter,
                         .rows = shard_rows(*parameter, replica),
                         .primary = !is_copy,
                         .frozen = frozen});
    }
  }
}

Range ZeroStore::shard_rows(const model::Parameter& parameter, int replica) const {
  const int64_t rows = shape_of(parameter, false).rows;
  const int64_t first = replica % shard_count(parameter) * rows;
  return intersect({first, first + rows}, {0, parameter.rows});
}

void ZeroStore::take_buffers() {
  std::vector<runtime::FlatBuffer::Shape> weights;
  std::vector<runtime::FlatBuffer::Shape> masters;
  std::vector<runtime::FlatBuffer::Shape> gradients;
  for (const Shard& shard : shards_) {
    weights.push_back(shape_of(*shard.parameter, stage_ < 3));
    masters.push_back(shape_of(*shard.parameter, false));
    if (shard.frozen) masters.back().rows = 0;
  }
  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.trained) gradients.push_back(shape_of(*use.parameter, stage_ < 2));
  }
  weights_ = runtime::FlatBuffer(context_.arena, context_.dtype, weights);
  gradients_ = runtime::FlatBuffer(context_.arena, DType::fp32, gradients);
  if (context_.dtype != DType::fp32) {
    masters_ = runtime::FlatBuffer(context_.arena, DType::fp32, masters);
  }

  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.uses) {
      model::Parameter& parameter = *use.parameter;
      if (stage_ < 3) parameter.weight = weights_[use.shard].slice_rows(0, parameter.rows);
      if (borrows_shard(use)) continue;
      shards_[use.shard].weight =
          stage_ < 3 ? shard_of(use, weights_[use.shard]) : weights_[use.shard];
    }
    for (const Use& use : layer.trained) {
      model::Parameter& parameter = *use.parameter;
      if (stage_ < 2) parameter.gradient = gradients_[use.gradient].slice_rows(0, parameter.rows);
      if (borrows_shard(use)) continue;
      Shard& shard = shards_[use.shard];
      shard.gradient = gradient_shard(use);
      shard.master = masters_ ? masters_[use.shard] : shard.weight;
    }
  }
}

runtime::FlatBuffer::Shape ZeroStore::shape_of(const model::Parameter& parameter,
                                               bool whole) const {
  const int count = shard_count(parameter);
  return {ceil_div(parameter.padded_rows, count) * (whole ? count : 1), parameter.cols};
}

runtime::FlatBuffer ZeroStore::take_whole(const std::vector<Use>& uses, DType dtype) const {
  std::vector<runtime::FlatBuffer::Shape> shapes;
  shapes.reserve(uses.size());
  for (const Use& use : uses) shapes.push_back(shape_of(*use.parameter, true));
  return {context_.arena, dtype, shapes};
}

Tensor ZeroStore::shard_of(const Use& use, const Tensor& whole) const {
  const int count = shard_count(*use.parameter);
  const int64_t rows = whole.rows / count;
  return whole.slice_rows(replicas_of(*use.parameter).rank() % count * rows, rows);
}

Tensor ZeroStore::gradient_shard(const Use& use) const {
  return stage_ < 2 ? shard_of(use, gradients_[use.gradient]) : gradients_[use.gradient];
}

runtime::Event ZeroStore::communicate(Kind kind, const std::vector<Use>& uses,
                                      const std::vector<Tensor>& tensors) {
  std::map<runtime::AxisSet, runtime::Collective> calls;
  for (size_t i = 0; i < uses.size(); ++i) {
    runtime::Collective& call = calls[uses[i].parameter->spec.replicas()];
    call.kind = kind;
    call.tensors.push_back(tensors[i]);
    if (kind == Kind::reduce_scatter && reduces_in_order(uses[i]))
      call.totals.push_back(gradient_shard(uses[i]).flat());
  }
  const auto events = std::make_shared<std::vector<runtime::Event>>();
  for (auto& [axes, call] : calls) {
    if (overlap_) {
      events->push_back(mesh_.group(axes).start(std::move(call), context_.stream));
    } else {
      mesh_.group(axes).run(call, context_.stream);
    }
  }
  return runtime::Event([events] { std::ranges::for_each(*events, &runtime::Event::wait); });
}

void ZeroStore::fetch_weights(LayerState& layer) {
  if (layer.weights) return;
  layer.weights = take_whole(layer.uses, context_.dtype);
  for (size_t i = 0; i < layer.uses.size(); ++i) {
    const Use& use = layer.uses[i];
    context_.stream.run(
        runtime::Copy{.in = shards_[use.shard].weight, .out = shard_of(use, layer.weights[i])});
    use.parameter->weight = layer.weights[i].slice_rows(0, use.parameter->rows);
  }
  layer.weights_ready = communicate(Kind::all_gather, layer.uses, layer.weights.views());
}

void ZeroStore::open_weights(const model::Layer& layer, const model::Layer* next) {
  LayerState& state = *state_of_.at(&layer);
  if (stage_ == 3) {
    fetch_weights(state);
    if (next != nullptr && overlap_) fetch_weights(*state_of_.at(next));
  }
  state.weights_ready.wait();
}

void ZeroStore::close_weights(const model::Layer& layer) { state_of_.at(&layer)->weights = {}; }

void ZeroStore::open_gradients(const model::Layer& layer) {
  if (stage_ < 2) return;
  // An earlier backward pass's last reduction has had a whole forward pass in which to finish.
  const bool is_forward = layer.traits().adds_gradients == model::Layer::LayerTraits::Pass::forward;
  if (is_forward && !reductions_.empty()) finish_oldest_reduction();
  LayerState& state = *state_of_.at(&layer);
  if (state.trained.empty()) return;
  state.gradients = take_whole(state.trained, DType::fp32);
  context_.stream.run(runtime::Zero{state.gradients.whole()});
  for (size_t i = 0; i < state.trained.size(); ++i) {
    model::Parameter& parameter = *state.trained[i].parameter;
    parameter.gradient = state.gradients[i].slice_rows(0, parameter.rows);
  }
}

void ZeroStore::close_gradients(const model::Layer& layer, const model::MicroBatch& batch) {
  LayerState& state = *state_of_.at(&layer);
  if (state.trained.empty()) return;
  // Only some layouts pad the batch, so not even a NaN may come of that.
  if (context_.exact && batch.unpadded[0] == 0)
    context_.stream.run(runtime::Zero{state.gradients.whole()});
  if (stage_ >= 2) {
    runtime::Event done = communicate(Kind::reduce_scatter, state.trained, state.gradients.views());
    reductions_.push_back({&state, std::exchange(state.gradients, {}), std::move(done)});
    // One layer's gradients travel while the next layer's are computed.
    const bool travels = overlap_ && mesh_.group(runtime::replica_axes).size() > 1;
    if (reductions_.size() > (travels ? 1 : 0)) finish_oldest_reduction();
  } else if (batch.ends_step) {
    std::vector<Tensor> tensors;
    tensors.reserve(state.trained.size());
    for (const Use& use : state.trained) tensors.push_back(gradients_[use.gradient]);
    const Kind kind = stage_ == 0 ? Kind::all_reduce : Kind::reduce_scatter;
    reductions_.push_back({&state, {}, communicate(kind, state.trained, tensors)});
  }
}

void ZeroStore::finish_oldest_reduction() {
  Reduction& reduction = reductions_.front();
  reduction.done.wait();
  for (size_t i = 0; i < reduction.gradients.views().size(); ++i) {
    const Use& use = reduction.layer->trained[i];
    if (reduces_in_order(use)) continue;
    runtime::add_to(gradient_shard(use), shard_of(use, reduction.gradients[i]), context_.stream);
  }
  reductions_.pop_front();
}

void ZeroStore::zero_gradients() { context_.stream.run(runtime::Zero{gradients_.whole()}); }

void ZeroStore::finish_gradients() {
  while (!reductions_.empty()) finish_oldest_reduction();
  sum_over_tensor_ranks();
  add_tied_gradients();
}

void ZeroStore::sum_over_tensor_ranks() {
  constexpr runtime::Axis axis = runtime::Axis::tensor;
  std::vector<Tensor> partial;
  for (const Shard& shard : shards_) {
    if (!shard.frozen && shard.parameter->spec.replicated_over.has(axis))
      partial.push_back(shard.gradient);
  }
  if (!partial.empty()) mesh_.group(axis).run({Kind::all_reduce, partial}, context_.stream);
}

// The two gradients meet only here, so their sum has the same bits at every pipeline depth.
void ZeroStore::add_tied_gradients() {
  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.trained) {
      if (borrows_shard(use)) {
        runtime::add_to(shards_[use.shard].gradient, gradient_shard(use), context_.stream);
      } else if (use.parameter->spec.tie != Tie::none) {
        mesh_.ends->run({Kind::all_reduce, {gradient_shard(use)}}, context_.stream);
      }
    }
  }
}

void ZeroStore::publish_weights(bool with_frozen) {
  if (stage_ == 0 || stage_ == 3) return;
  for (LayerState& layer : layers_) {
    std::vector<Use> uses = with_frozen ? layer.uses : layer.trained;
    std::erase_if(uses, [&](const Use& use) { return borrows_shard(use); });
    std::vector<Tensor> tensors;
    tensors.reserve(uses.size());
    for (const Use& use : uses) tensors.push_back(weights_[use.shard]);
    if (!uses.empty()) layer.weights_ready = communicate(Kind::all_gather, uses, tensors);
  }
}

void ZeroStore::wait_for_weights() {
  for (LayerState& layer : layers_) layer.weights_ready.wait();
}

}  // namespace triax::train
