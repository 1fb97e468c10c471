#include "model/layers/residual.h"

#include <utility>

namespace triax::model {

Residual::Residual(const Context& context, std::string name)
    : context_(context), name_(std::move(name)) {
  if (context.model.block.norm.before) norm_.emplace(context, name_ + ".norm");
  if (context.model.block.norm.after) post_norm_.emplace(context, name_ + ".post_norm");
}

Tensor Residual::enter(Saved& saved) const {
  if (norm_) saved.normed = norm_->forward(*saved.input, saved.norm);
  return saved.sublayer_input();
}

runtime::Buffer Residual::leave(const Tensor& stream, const Project& project, Saved& saved,
                                const MicroBatch& batch) const {
  const runtime::Dropout dropout = dropout_at(name_, batch, context_);
  if (!post_norm_) return project({stream, dropout});
  saved.sublayer_output = project({});
  runtime::Buffer output = post_norm_->forward(*saved.sublayer_output, saved.post_norm);
  context_.stream.run(runtime::AddBranch{
      .branch = *output, .residual = stream, .out = *output, .dropout = dropout});
  return output;
}

Tensor Residual::leave_backward(runtime::Buffer d_output, Saved& saved,
                                const MicroBatch& batch) const {
  const runtime::Dropout dropout = dropout_at(name_, batch, context_);
  if (post_norm_) {
    runtime::Buffer own = context_.take(d_output->rows, d_output->cols);
    context_.stream.run(runtime::AddBranch{.branch = *d_output, .out = *own, .dropout = dropout});
    post_norm_->backward_input(*saved.sublayer_output, *own, {}, saved.post_norm);
    saved.sublayer_output = {};
    saved.d_changed = context_.splits_tokens() ? context_.gather(*own) : std::move(own);
  } else {
    saved.d_changed = gradient_before_dropout(*d_output, dropout, context_);
  }
  saved.d_output = std::move(d_output);
  return saved.d_sublayer();
}

void Residual::enter_backward(const Tensor& gradient, const Tensor& d_stream, Saved& saved) const {
  if (norm_) {
    norm_->backward_input(*saved.input, gradient, d_stream, saved.norm);
    saved.input = {};
  } else {
    runtime::add_to(gradient, d_stream, context_.stream);
  }
  if (saved.d_changed) saved.d_output = {};
}

void Residual::backward_weights(const Saved& saved) const {
  if (norm_) norm_->backward_weights(saved.norm);
  if (post_norm_) post_norm_->backward_weights(saved.post_norm);
}

}  // namespace triax::model
