#include "model/layers/attention.h"

#include <utility>

namespace triax::model {
namespace {

using Contents = HeadExchange::Contents;

Tensor columns(const Tensor& matrix, int64_t first, Range cols) {
  return matrix.slice_cols(first + cols.begin, cols.size());
}

}  // namespace

Attention::Attention(const Context& context, const std::string& name, int64_t block)
    : context_(context),
      block_(block),
      query_width_(context.model.query_width() / context.tensor_ranks.size()),
      key_width_(context.model.kv_width() / context.tensor_ranks.size()),
      all_heads_(context, 1),
      shared_heads_(context, context.context_ranks.size()),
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
  rotate(*saved.qkv, false, batch);
  if (batch.cache) append_to_cache(saved.qkv->slice_cols(query_width_, 2 * key_width_), batch);
  const HeadExchange& heads = heads_for(batch);
  if (batch.context_parts > 1) saved.qkv = heads.to_heads(*saved.qkv, Contents::qkv);
  saved.attended = context_.take(saved.qkv->rows, heads.query_width());
  saved.log_sum = context_.arena.take(
      DType::fp32, batch.sequences * heads.query_width() / context_.model.head_size(),
      batch.length);
  for (const HeadExchange::HeadRun& run : heads.runs()) {
    context_.stream.run(operation(run, saved, *saved.attended, batch));
  }
  if (batch.context_parts > 1) saved.attended = heads.to_tokens(*saved.attended, Contents::queries);
}

// Sending the output again costs less than keeping it in both forms.
runtime::Buffer Attention::attend_backward(runtime::Buffer d_attended, const Saved& saved,
                                           const MicroBatch& batch) const {
  const HeadExchange& heads = heads_for(batch);
  runtime::Buffer attended;
  if (batch.context_parts > 1) {
    d_attended = heads.to_heads(*d_attended, Contents::queries);
    attended = heads.to_heads(*saved.attended, Contents::queries);
  }
  runtime::Buffer d_qkv = context_.take(saved.qkv->rows, saved.qkv->cols);
  for (const HeadExchange::HeadRun& run : heads.runs()) {
    context_.stream.run(runtime::AttentionBackward{
        .forward = operation(run, saved, value_or(attended, *saved.attended), batch),
        .d_out = columns(*d_attended, 0, run.queries),
        .d_q = columns(*d_qkv, 0, run.queries),
        .d_k = columns(*d_qkv, heads.query_width(), run.keys),
        .d_v = columns(*d_qkv, heads.query_width() + heads.key_width(), run.keys)});
  }
  return d_qkv;
}

runtime::Buffer Attention::backward_input(const Tensor& d_output, Saved& saved,
                                          const MicroBatch& batch) const {
  saved.d_qkv = attend_backward(out_.backward_input(d_output, saved.out_layer), saved, batch);
  // Freed first, so that the input's gradient can reuse their memory.
  saved.qkv = {};
  saved.log_sum = {};
  if (batch.context_parts > 1) saved.d_qkv = shared_heads_.to_tokens(*saved.d_qkv, Contents::qkv);
  rotate(*saved.d_qkv, true, batch);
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

runtime::Attention Attention::operation(const HeadExchange::HeadRun& run, const Saved& saved,
                                        const Tensor& attended, const MicroBatch& batch) const {
  const AttentionConfig& config = context_.model.block.attention;
  const int64_t window = context_.model.window_of(block_);
  const bool batch_has_window = window > 0 && batch.first_key_in_window;
  const int64_t key_width = heads_for(batch).key_width();
  const Tensor keys_and_values = batch.cache ? batch.cache->blocks[block_]
                                             : saved.qkv->slice_cols(attended.cols, 2 * key_width);
  const auto rows_before = [&](int64_t col) {
    return batch.sequences * col / context_.model.head_size();
  };
  return {.q = columns(*saved.qkv, 0, run.queries),
          .k = columns(keys_and_values, 0, run.keys),
          .v = columns(keys_and_values, key_width, run.keys),
          .out = columns(attended, 0, run.queries),
          .log_sum = saved.log_sum->slice_rows(rows_before(run.queries.begin),
                                               rows_before(run.queries.size())),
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

void Attention::append_to_cache(const Tensor& keys_and_values, const MicroBatch& batch) const {
  const Tensor& cached = batch.cache->blocks[block_];
  const int64_t capacity = cached.rows / batch.sequences;
  for (int64_t sequence = 0; sequence < batch.sequences; ++sequence) {
    const int64_t first = sequence * capacity + batch.cache->filled[sequence];
    context_.stream.run(
        runtime::Copy{.in = keys_and_values.slice_rows(sequence * batch.length, batch.length),
                      .out = cached.slice_rows(first, batch.length)});
  }
}

}  // namespace triax::model
