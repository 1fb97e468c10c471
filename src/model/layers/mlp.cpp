#include "model/layers/mlp.h"

#include <utility>

namespace triax::model {
namespace {

// A gated unit's gate and input.
std::pair<Tensor, Tensor> halves_of(const Tensor& fused) {
  const int64_t width = fused.cols / 2;
  return {fused.slice_cols(0, width), fused.slice_cols(width, width)};
}

}  // namespace

void activate(const Tensor& up, const Tensor& activated, const Context& context) {
  const MlpConfig& config = context.model.block.mlp;
  const auto [input, factor] = config.gated ? halves_of(up) : std::pair(up, Tensor());
  context.stream.run(runtime::Activation{
      .in = input, .out = activated, .function = config.activation, .up = factor});
}

Tensor activate_backward(const Tensor& up, const Tensor& d_activated, const Context& context,
                         const Tensor& d_bias) {
  const MlpConfig& config = context.model.block.mlp;
  const auto [input, factor] = config.gated ? halves_of(up) : std::pair(up, Tensor());
  context.stream.run(runtime::ActivationBackward{.in = input,
                                                 .d_out = d_activated,
                                                 .d_in = config.gated ? input : d_activated,
                                                 .d_bias = d_bias,
                                                 .function = config.activation,
                                                 .up = factor,
                                                 .d_up = factor});
  return config.gated ? up : d_activated;
}

Mlp::Mlp(const Context& context, const std::string& name, int64_t block)
    : context_(context),
      up_(context, name + ".up", context.model.up_segments(block), context.model.block.mlp.bias),
      down_(context, name + ".down", context.model.mlp_width(block), context.model.block.mlp.bias) {
}

void Mlp::expand(const Tensor& input, Saved& saved) const {
  saved.up = up_.forward(input, saved.up_layer);
  activate(saved);
}

void Mlp::activate(Saved& saved) const {
  saved.activated = context_.take(saved.up->rows, down_.weight.cols);
  model::activate(*saved.up, *saved.activated, context_);
}

runtime::Buffer Mlp::backward_input(const Tensor& d_output, Saved& saved) const {
  saved.d_up = activation_backward(down_.backward_input(d_output, saved.down_layer), saved);
  return up_.backward_input(*saved.d_up, saved.up_layer);
}

// Works in place in one of the two buffers, and frees the other.
runtime::Buffer Mlp::activation_backward(runtime::Buffer d_activated, Saved& saved) const {
  runtime::Buffer up = std::move(saved.up);
  const bool gated = context_.model.block.mlp.gated;
  if (!gated && up_.bias && context_.tuning.fuses)
    saved.d_up_bias = context_.arena.take(DType::fp32, 1, up->cols);
  activate_backward(*up, *d_activated, context_, *saved.d_up_bias);
  return std::move(gated ? up : d_activated);
}

void Mlp::backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const {
  down_.backward_weights(*saved.activated, d_output, saved.down_layer);
  up_.backward_weights(input, *saved.d_up, saved.up_layer, *saved.d_up_bias);
}

}  // namespace triax::model
