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

Mlp::Mlp(const Context& context, const std::string& name)
    : context_(context),
      up_(context, name + ".up", context.model.up_segments(), context.model.block.mlp.bias),
      down_(context, name + ".down", context.model.block.mlp.width, context.model.block.mlp.bias) {}

void Mlp::expand(const Tensor& input, Saved& saved) const {
  saved.up = up_.forward(input, saved.up_layer);
  activate(saved);
}

void Mlp::activate(Saved& saved) const {
  saved.activated = context_.take(saved.up->rows, down_.weight.cols);
  const MlpConfig& config = context_.model.block.mlp;
  const auto [input, factor] = config.gated ? halves_of(*saved.up) : std::pair(*saved.up, Tensor());
  context_.stream.run(runtime::Activation{
      .in = input, .out = *saved.activated, .function = config.activation, .up = factor});
}

runtime::Buffer Mlp::backward_input(const Tensor& d_output, Saved& saved) const {
  saved.d_up = activation_backward(down_.backward_input(d_output, saved.down_layer), saved);
  return up_.backward_input(*saved.d_up, saved.up_layer);
}

// Works in place in one of the two buffers, and frees the other.
runtime::Buffer Mlp::activation_backward(runtime::Buffer d_activated, Saved& saved) const {
  runtime::Buffer up = std::move(saved.up);
  const MlpConfig& config = context_.model.block.mlp;
  if (!config.gated) {
    if (up_.bias && context_.tuning.fuses)
      saved.d_up_bias = context_.arena.take(DType::fp32, 1, up->cols);
    context_.stream.run(runtime::ActivationBackward{.in = *up,
                                                    .d_out = *d_activated,
                                                    .d_in = *d_activated,
                                                    .d_bias = *saved.d_up_bias,
                                                    .function = config.activation});
    return d_activated;
  }
  const auto [gate, input] = halves_of(*up);
  context_.stream.run(runtime::ActivationBackward{.in = gate,
                                                  .d_out = *d_activated,
                                                  .d_in = gate,
                                                  .function = config.activation,
                                                  .up = input,
                                                  .d_up = input});
  return up;
}

void Mlp::backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const {
  down_.backward_weights(*saved.activated, d_output, saved.down_layer);
  up_.backward_weights(input, *saved.d_up, saved.up_layer, *saved.d_up_bias);
}

}  // namespace triax::model
