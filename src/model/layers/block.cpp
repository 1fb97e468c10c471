#include "model/layers/block.h"

#include <fmt/core.h>

#include <utility>

namespace triax::model {

Block::Block(const Context& context, int64_t index)
    : context_(context),
      is_last_(index == context.model.layers - 1),
      attention_name_(fmt::format("blocks.{}.attention", index)),
      mlp_name_(fmt::format("blocks.{}.mlp", index)),
      attention_norm_(context, attention_name_ + ".norm"),
      attention_(context, attention_name_, index),
      mlp_norm_(context, mlp_name_ + ".norm"),
      mlp_(context, mlp_name_) {}

runtime::Buffer Block::forward(runtime::Buffer input, const MicroBatch& batch) {
  Saved saved{.around_attention = {.input = std::move(input)}};
  Residual& around_mlp = saved.around_mlp;
  around_mlp.input = attention_forward(saved, batch);
  runtime::Buffer output =
      mlp_.forward(around_mlp.normalise(mlp_norm_),
                   {*around_mlp.input, dropout_at(mlp_name_, batch, context_)}, saved.mlp);
  if (!batch.training) return output;

  if (context_.recompute == Recompute::selective) {
    saved.around_attention.normed = {};
    around_mlp.normed = {};
    saved.mlp.activated = {};
  } else if (context_.recompute == Recompute::full) {
    saved = {.around_attention = {.input = std::move(saved.around_attention.input)}};
  }
  saved_.emplace(batch.index, std::move(saved));
  return output;
}

runtime::Buffer Block::attention_forward(Saved& saved, const MicroBatch& batch) const {
  Residual& around = saved.around_attention;
  attention_.attend(around.normalise(attention_norm_), saved.attention, batch);
  if (batch.kept_rows && is_last_) {
    saved.attention.attended = context_.pick_rows(*saved.attention.attended, batch.kept_rows);
    around.input = context_.pick_rows(*around.input, batch.kept_rows);
  }
  return attention_.project(saved.attention,
                            {*around.input, dropout_at(attention_name_, batch, context_)});
}

runtime::Buffer Block::backward_input(runtime::Buffer d_output, const MicroBatch& batch) {
  Saved& saved = saved_.at(batch.index);
  Residual& around_attention = saved.around_attention;
  Residual& around_mlp = saved.around_mlp;
  if (context_.recompute == Recompute::full) {
    around_mlp.input = attention_forward(saved, batch);
    mlp_.recompute(around_mlp.normalise(mlp_norm_), saved.mlp);
  }

  const bool selective = context_.recompute == Recompute::selective;
  if (selective) {
    around_mlp.normalise(mlp_norm_);
    mlp_.activate(saved.mlp);
  }
  Tensor d_sublayer = dropout_backward(*d_output, around_mlp, mlp_name_, batch);
  runtime::Buffer d_middle = mlp_.backward_input(d_sublayer, saved.mlp);
  around_mlp.backward(mlp_norm_, *d_middle, std::move(d_output));

  if (selective) around_attention.normalise(attention_norm_);
  d_sublayer = dropout_backward(*d_middle, around_attention, attention_name_, batch);
  runtime::Buffer d_input = attention_.backward_input(d_sublayer, saved.attention, batch);
  around_attention.backward(attention_norm_, *d_input, std::move(d_middle));
  return d_input;
}

Tensor Block::dropout_backward(const Tensor& d_output, Residual& around, std::string_view site,
                               const MicroBatch& batch) const {
  around.d_sublayer =
      gradient_before_dropout(d_output, dropout_at(site, batch, context_), context_);
  return value_or(around.d_sublayer, d_output);
}

void Block::backward_weights(const MicroBatch& batch) {
  const auto& [around_attention, attention, around_mlp, mlp] = saved_.at(batch.index);
  attention_.backward_weights(*around_attention.normed, *around_attention.d_sublayer, attention);
  attention_norm_.backward_weights(around_attention.norm);
  mlp_.backward_weights(*around_mlp.normed, *around_mlp.d_sublayer, mlp);
  mlp_norm_.backward_weights(around_mlp.norm);
  saved_.erase(batch.index);
}

std::vector<Parameter*> Block::parameters() {
  return join({attention_norm_.parameters(), attention_.parameters(), mlp_norm_.parameters(),
               mlp_.parameters()});
}

Tensor Block::Residual::normalise(const LayerNorm& layer) {
  normed = layer.forward(*input, norm);
  return *normed;
}

// Overwrites the norm's output `gradient` with the input's, and adds the residual's `d_output`.
void Block::Residual::backward(const LayerNorm& layer, const Tensor& gradient,
                               runtime::Buffer d_output) {
  layer.backward_input(*input, gradient, *d_output, norm);
  input = {};
  if (!d_sublayer) d_sublayer = std::move(d_output);
}

}  // namespace triax::model
