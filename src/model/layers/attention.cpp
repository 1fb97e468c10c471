#include "model/layers/attention.h"

namespace triax::model {

Attention::Attention(const Context& context, const std::string& name, int64_t block)
    : context_(context),
      block_(block),
      query_width_(context.model.query_width() / context.tensor_ranks.size()),
      key_width_(context.model.kv_width() / context.tensor_ranks.size()),
      rotation_(context.model.rotation_of(block, false)),
      long_rotation_(context.model.rotation_of(block, true)),
      qkv_(context, name + ".qkv", context.model.qkv_segments(),
           context.model.block.attention.qkv_bias),
      out_(context, name + ".out", context.model.query_width(),
           context.model.block.attention.out_bias) {
  if (!context.model.block.attention.qk_norm) return;
  query_norm_.emplace(context, name + ".query_norm", context.model.query_width());
  key_norm_.emplace(context, name + ".key_norm", context.model.kv_width());
}

std::vector<Parameter*> Attention::parameters() {
  return join(
      {qkv_.parameters(), out_.parameters(), parameters_of(query_norm_), parameters_of(key_norm_)});
}

void Attention::attend(const Tensor& input, Saved& saved, const MicroBatch& batch) const {
  saved.qkv = qkv_.forward(input, saved.qkv_layer);
  if (query_norm_) {
    query_norm_->forward(saved.qkv->slice_cols(0, query_width_), saved.query_norm);
    key_norm_->forward(saved.qkv->slice_cols(query_width_, key_width_), saved.key_norm);
  }
  saved.attended = context_.take(batch.tokens(), query_width_);
  rotate(*saved.qkv, false, batch);
  const int64_t heads = query_width_ / context_.model.head_size();
  saved.log_sum = context_.arena.take(DType::fp32, batch.sequences * heads, batch.length);
  const Tensor fresh = keys_and_values_of(*saved.qkv);
  context_.stream.run(operation(saved, batch.cache ? append_to_cache(fresh, batch) : fresh, batch));
}

runtime::Buffer Attention::backward_input(const Tensor& d_output, Saved& saved,
                                          const MicroBatch& batch) const {
  runtime::Buffer d_attended = out_.backward_input(d_output, saved.out_layer);
  saved.d_qkv = context_.take(saved.qkv->rows, saved.qkv->cols);
  context_.stream.run(runtime::AttentionBackward{
      .forward = operation(saved, keys_and_values_of(*saved.qkv), batch),
      .d_out = *d_attended,
      .d_q = saved.d_qkv->slice_cols(0, query_width_),
      .d_k = saved.d_qkv->slice_cols(query_width_, key_width_),
      .d_v = saved.d_qkv->slice_cols(query_width_ + key_width_, key_width_)});
  rotate(*saved.d_qkv, true, batch);
  // Freed first, so that the input's gradient can reuse their memory.
  d_attended = {};
  saved.qkv = {};
  saved.log_sum = {};
  if (query_norm_) {
    query_norm_->backward_input(saved.d_qkv->slice_cols(0, query_width_), saved.query_norm);
    key_norm_->backward_input(saved.d_qkv->slice_cols(query_width_, key_width_), saved.key_norm);
  }
  return qkv_.backward_input(*saved.d_qkv, saved.qkv_layer);
}

void Attention::backward_weights(const Tensor& input, const Tensor& d_output,
                                 const Saved& saved) const {
  out_.backward_weights(*saved.attended, d_output, saved.out_layer);
  qkv_.backward_weights(input, *saved.d_qkv, saved.qkv_layer);
  if (!query_norm_) return;
  query_norm_->backward_weights(saved.query_norm);
  key_norm_->backward_weights(saved.key_norm);
}

runtime::Attention Attention::operation(const Saved& saved, const Tensor& keys_and_values,
                                        const MicroBatch& batch) const {
  const AttentionConfig& config = context_.model.block.attention;
  const int64_t window = context_.model.window_of(block_);
  const bool batch_has_window = window > 0 && batch.first_key_in_window;
  return {.q = saved.qkv->slice_cols(0, query_width_),
          .k = keys_and_values.slice_cols(0, key_width_),
          .v = keys_and_values.slice_cols(key_width_, key_width_),
          .out = *saved.attended,
          .log_sum = *saved.log_sum,
          .first_key = batch_has_window ? batch.first_key_in_window : batch.first_key,
          .last_key = batch.last_key,
          .last_query = batch.last_query,
          .sequences = batch.sequences,
          .head_size = context_.model.head_size(),
          .documents = batch.documents,
          .window = batch_has_window ? 0 : window,
          .scalar = config.scalar,
          .cap = static_cast<float>(config.cap)};
}

void Attention::rotate(const Tensor& qkv, bool backward, const MicroBatch& batch) const {
  const Rotation& rotation = batch.is_long ? long_rotation_ : rotation_;
  if (rotation.frequencies.empty()) return;
  context_.stream.run(runtime::Rotary{.values = qkv.slice_cols(0, query_width_ + key_width_),
                                      .positions = batch.positions,
                                      .frequencies = rotation.frequencies,
                                      .head_size = context_.model.head_size(),
                                      .factor = static_cast<float>(rotation.factor),
                                      .backward = backward});
}

Tensor Attention::append_to_cache(const Tensor& keys_and_values, const MicroBatch& batch) const {
  const Tensor& cached = batch.cache->blocks[block_];
  const int64_t capacity = cached.rows / batch.sequences;
  for (int64_t sequence = 0; sequence < batch.sequences; ++sequence) {
    const int64_t first = sequence * capacity + batch.cache->filled[sequence];
    context_.stream.run(
        runtime::Copy{.in = keys_and_values.slice_rows(sequence * batch.length, batch.length),
                      .out = cached.slice_rows(first, batch.length)});
  }
  return cached;
}

}  // namespace triax::model
