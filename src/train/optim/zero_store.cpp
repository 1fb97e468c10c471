#include "train/optim/zero_store.h"

#include <algorithm>
#include <utility>

namespace triax::train {

using Kind = runtime::Collective::Kind;
using Tie = model::ParameterSpec::Tie;

ZeroStore::ZeroStore(const std::vector<model::Layer*>& layers, const model::Context& context,
                     runtime::Mesh& mesh, int stage, bool overlap)
    : context_(context),
      mesh_(mesh),
      stage_(mesh.layout.data == 1 ? 0 : stage),
      overlap_(overlap),
      share_count_(stage_ == 0 ? 1 : mesh.layout.data),
      share_index_(stage_ == 0 ? 0 : mesh.coordinate.data) {
  assign_shares(layers);
  take_buffers();
}

void ZeroStore::assign_shares(const std::vector<model::Layer*>& layers) {
  size_t uses = 0;
  for (model::Layer* layer : layers) {
    LayerState& state = layers_.emplace_back();
    state_of_[layer] = &state;
    for (model::Parameter* parameter : layer->parameters()) {
      const model::ParameterSpec& spec = parameter->spec;
      const auto same_name = [&](const Share& share) {
        return share.parameter->spec.name == spec.name;
      };
      const size_t share = spec.tie == Tie::copy
                               ? std::ranges::find_if(shares_, same_name) - shares_.begin()
                               : shares_.size();
      state.uses.push_back({parameter, share, uses++});
      if (share < shares_.size()) continue;

      const int64_t rows = shape_of(*parameter, false).rows;
      const bool is_replica =
          spec.tie == Tie::copy || mesh_.coordinate.data != share_index_ ||
          (spec.split == model::ParameterSpec::Split::none && mesh_.coordinate.tensor > 0);
      shares_.push_back({.parameter = parameter,
                         .rows = intersect({share_index_ * rows, (share_index_ + 1) * rows},
                                           {0, parameter->rows}),
                         .primary = !is_replica});
    }
  }
}

void ZeroStore::take_buffers() {
  std::vector<runtime::FlatBuffer::Shape> weights;
  std::vector<runtime::FlatBuffer::Shape> masters;
  std::vector<runtime::FlatBuffer::Shape> gradients;
  for (const Share& share : shares_) {
    weights.push_back(shape_of(*share.parameter, stage_ < 3));
    masters.push_back(shape_of(*share.parameter, false));
  }
  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.uses) gradients.push_back(shape_of(*use.parameter, stage_ < 2));
  }
  weights_ = runtime::FlatBuffer(context_.arena, context_.dtype, weights);
  gradients_ = runtime::FlatBuffer(context_.arena, DType::fp32, gradients);
  if (context_.dtype != DType::fp32)
    masters_ = runtime::FlatBuffer(context_.arena, DType::fp32, masters);

  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.uses) {
      model::Parameter& parameter = *use.parameter;
      if (stage_ < 3) parameter.weight = weights_[use.share].slice_rows(0, parameter.rows);
      if (stage_ < 2) parameter.gradient = gradients_[use.gradient].slice_rows(0, parameter.rows);
      if (borrows_share(use)) continue;
      Share& share = shares_[use.share];
      share.weight = stage_ < 3 ? share_of(weights_[use.share]) : weights_[use.share];
      share.gradient = gradient_share(use);
      share.master = masters_ ? masters_[use.share] : share.weight;
    }
  }
}

runtime::FlatBuffer::Shape ZeroStore::shape_of(const model::Parameter& parameter,
                                               bool whole) const {
  return {ceil_div(parameter.rows, share_count_) * (whole ? share_count_ : 1), parameter.cols};
}

runtime::FlatBuffer ZeroStore::take_whole(const LayerState& layer, DType dtype) const {
  std::vector<runtime::FlatBuffer::Shape> shapes;
  shapes.reserve(layer.uses.size());
  for (const Use& use : layer.uses) shapes.push_back(shape_of(*use.parameter, true));
  return {context_.arena, dtype, shapes};
}

Tensor ZeroStore::share_of(const Tensor& whole) const {
  const int64_t rows = whole.rows / share_count_;
  return whole.slice_rows(share_index_ * rows, rows);
}

Tensor ZeroStore::gradient_share(const Use& use) const {
  return stage_ < 2 ? share_of(gradients_[use.gradient]) : gradients_[use.gradient];
}

runtime::Event ZeroStore::communicate(Kind kind, std::vector<Tensor> tensors) {
  if (overlap_)
    return mesh_.group(runtime::Axis::data).start({kind, std::move(tensors)}, context_.stream);
  mesh_.group(runtime::Axis::data).run({kind, std::move(tensors)}, context_.stream);
  return {};
}

void ZeroStore::fetch_weights(LayerState& layer) {
  if (layer.weights) return;
  layer.weights = take_whole(layer, context_.dtype);
  for (size_t i = 0; i < layer.uses.size(); ++i) {
    const Use& use = layer.uses[i];
    context_.stream.run(
        runtime::Copy{.in = shares_[use.share].weight, .out = share_of(layer.weights[i])});
    use.parameter->weight = layer.weights[i].slice_rows(0, use.parameter->rows);
  }
  layer.weights_ready = communicate(Kind::all_gather, layer.weights.views());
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
  if (layer.habits().gradients_in_forward && !reductions_.empty()) finish_oldest_reduction();
  LayerState& state = *state_of_.at(&layer);
  state.gradients = take_whole(state, DType::fp32);
  context_.stream.run(runtime::Zero{state.gradients.whole()});
  for (size_t i = 0; i < state.uses.size(); ++i) {
    model::Parameter& parameter = *state.uses[i].parameter;
    parameter.gradient = state.gradients[i].slice_rows(0, parameter.rows);
  }
}

void ZeroStore::close_gradients(const model::Layer& layer, bool ends_step) {
  LayerState& state = *state_of_.at(&layer);
  if (stage_ >= 2) {
    runtime::Event done = communicate(Kind::reduce_scatter, state.gradients.views());
    reductions_.push_back({&state, std::exchange(state.gradients, {}), std::move(done)});
    // One layer's gradients travel while the next layer's are computed.
    if (reductions_.size() > (overlap_ ? 1 : 0)) finish_oldest_reduction();
  } else if (ends_step) {
    std::vector<Tensor> tensors;
    tensors.reserve(state.uses.size());
    for (const Use& use : state.uses) tensors.push_back(gradients_[use.gradient]);
    const Kind kind = stage_ == 0 ? Kind::all_reduce : Kind::reduce_scatter;
    reductions_.push_back({&state, {}, communicate(kind, std::move(tensors))});
  }
}

void ZeroStore::finish_oldest_reduction() {
  Reduction& reduction = reductions_.front();
  reduction.done.wait();
  for (size_t i = 0; i < reduction.gradients.views().size(); ++i) {
    runtime::add_to(gradient_share(reduction.layer->uses[i]), share_of(reduction.gradients[i]),
                    context_.stream);
  }
  reductions_.pop_front();
}

void ZeroStore::zero_gradients() { context_.stream.run(runtime::Zero{gradients_.whole()}); }

void ZeroStore::finish_gradients() {
  while (!reductions_.empty()) finish_oldest_reduction();
  std::vector<Tensor> partial;
  for (const Share& share : shares_) {
    if (share.parameter->spec.partial_gradient) partial.push_back(share.gradient);
  }
  if (!partial.empty())
    mesh_.group(runtime::Axis::tensor).run({Kind::all_reduce, partial}, context_.stream);
  add_tied_gradients();
}

// The two gradients meet only here, so their sum has the same bits at every pipeline depth.
void ZeroStore::add_tied_gradients() {
  for (const LayerState& layer : layers_) {
    for (const Use& use : layer.uses) {
      if (borrows_share(use)) {
        runtime::add_to(shares_[use.share].gradient, gradient_share(use), context_.stream);
      } else if (use.parameter->spec.tie != Tie::none) {
        mesh_.ends->run({Kind::all_reduce, {gradient_share(use)}}, context_.stream);
      }
    }
  }
}

void ZeroStore::publish_weights() {
  if (stage_ == 0 || stage_ == 3) return;
  for (LayerState& layer : layers_) {
    std::vector<Tensor> tensors;
    for (const Use& use : layer.uses) {
      if (!borrows_share(use)) tensors.push_back(weights_[use.share]);
    }
    layer.weights_ready = communicate(Kind::all_gather, std::move(tensors));
  }
}

void ZeroStore::settle() {
  for (LayerState& layer : layers_) layer.weights_ready.wait();
}

}  // namespace triax::train
