#include "model/layers/block.h"

#include <fmt/core.h>

#include <utility>

namespace triax::model {

Block::Block(const Context& context, int64_t index)
    : context_(context),
      is_last_(index == context.model.layers - 1),
      around_attention_(context, fmt::format("blocks.{}.attention", index)),
      attention_(context, fmt::format("blocks.{}.attention", index), index),
      around_mlp_(context, fmt::format("blocks.{}.mlp", index)) {
  if (context.model.experts_in(index) > 0) {
    experts_.emplace(context, fmt::format("blocks.{}.mlp", index), index);
  } else {
    mlp_.emplace(context, fmt::format("blocks.{}.mlp", index), index);
  }
}

runtime::Buffer Block::forward(runtime::Buffer input, const MicroBatch& batch) {
  Saved saved{.around_attention = {.input = std::move(input)}};
  runtime::Buffer output = compute(saved, batch, true);
  if (!batch.training) return output;

  if (context_.recompute == Recompute::selective) {
    saved.around_attention.normed = {};
    saved.around_mlp.normed = {};
    saved.mlp.activated = {};
  } else if (context_.recompute == Recompute::full) {
    saved = {.around_attention = {.input = std::move(saved.around_attention.input)}};
  }
  saved_.emplace(batch.index, std::move(saved));
  return output;
}

runtime::Buffer Block::compute(Saved& saved, const MicroBatch& batch, bool needs_output) const {
  const LayerConfig& config = context_.model.block;
  runtime::Buffer& input = saved.around_attention.input;
  attention_.attend(around_attention_.enter(saved.around_attention), saved.attention, batch);
  if (batch.kept_rows && is_last_) {
    saved.attention.attended = context_.pick_rows(*saved.attention.attended, batch.kept_rows);
    input = context_.pick_rows(*input, batch.kept_rows);
  }
  runtime::Buffer middle = around_attention_.leave(
      *input, [&](const Bypass& bypass) { return attention_.project(saved.attention, bypass); },
      saved.around_attention, batch);

  const Tensor stream = *middle;
  saved.around_mlp.input = config.parallel_residual ? context_.copy_of(*input) : std::move(middle);
  const Tensor entered = around_mlp_.enter(saved.around_mlp);
  mlp_ ? mlp_->expand(entered, saved.mlp) : experts_->expand(entered, saved.experts, batch);
  if (!needs_output && !config.norm.after) {
    if (mlp_) mlp_->skip_projection(saved.mlp);
    return {};
  }
  return around_mlp_.leave(
      stream,
      [&](const Bypass& bypass) {
        return mlp_ ? mlp_->project(saved.mlp, bypass) : experts_->project(saved.experts, bypass);
      },
      saved.around_mlp, batch);
}

runtime::Buffer Block::backward_input(runtime::Buffer d_output, const MicroBatch& batch) {
  Saved& saved = saved_.at(batch.index);
  if (context_.recompute == Recompute::full) compute(saved, batch, false);
  const bool selective = context_.recompute == Recompute::selective;
  const bool parallel = context_.model.block.parallel_residual;

  if (selective) {
    around_mlp_.enter(saved.around_mlp);
    if (mlp_) mlp_->activate(saved.mlp);
  }
  runtime::Buffer d_middle = parallel ? context_.copy_of(*d_output) : runtime::Buffer();
  Tensor d_sublayer = around_mlp_.leave_backward(std::move(d_output), saved.around_mlp, batch);
  runtime::Buffer d_past_mlp =
      mlp_ ? mlp_->backward_input(d_sublayer, saved.mlp)
           : experts_->backward_input(saved.around_mlp.sublayer_input(), d_sublayer,
                                      std::move(saved.experts), batch);
  around_mlp_.enter_backward(*d_past_mlp, *saved.around_mlp.d_output, saved.around_mlp);

  if (selective) around_attention_.enter(saved.around_attention);
  const Tensor d_stream = *d_past_mlp;
  d_sublayer = around_attention_.leave_backward(std::move(parallel ? d_middle : d_past_mlp),
                                                saved.around_attention, batch);
  runtime::Buffer d_input = attention_.backward_input(d_sublayer, saved.attention, batch);
  around_attention_.enter_backward(*d_input, d_stream, saved.around_attention);
  return d_input;
}

void Block::backward_weights(const MicroBatch& batch) {
  const auto& [around_attention, attention, around_mlp, mlp, experts] = saved_.at(batch.index);
  attention_.backward_weights(around_attention.sublayer_input(), around_attention.d_sublayer(),
                              attention);
  around_attention_.backward_weights(around_attention);
  if (mlp_) mlp_->backward_weights(around_mlp.sublayer_input(), around_mlp.d_sublayer(), mlp);
  around_mlp_.backward_weights(around_mlp);
  saved_.erase(batch.index);
}

std::vector<Parameter*> Block::parameters() {
  return join({around_attention_.parameters(), attention_.parameters(), around_mlp_.parameters(),
               parameters_of(mlp_), parameters_of(experts_)});
}

Layer::LayerTraits Block::traits() const {
  using enum LayerTraits::Pass;
  return {.adds_gradients = experts_ ? backward_input : backward_weights};
}

}  // namespace triax::model
