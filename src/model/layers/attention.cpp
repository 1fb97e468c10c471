#include "model/layers/attention.h"

namespace triax::model {

SelfAttention::SelfAttention(const Context& context, int64_t block)
    : context_(context),
      block_(block),
      query_width_(context.model.hidden / context.tensor_ranks.size()),
      key_width_(context.model.kv_width() / context.tensor_ranks.size()) {
  if (context.model.rotates()) frequencies_ = rotary_frequencies(context.model);
}

runtime::Buffer SelfAttention::forward(const Tensor& qkv, const Tensor& out,
                                       const MicroBatch& batch) const {
  rotate(qkv, false, batch);
  const int64_t heads = query_width_ / context_.model.head_size();
  runtime::Buffer log_sum = context_.arena.take(DType::fp32, batch.sequences * heads, batch.length);
  const Tensor fresh = keys_and_values_of(qkv);
  const Tensor seen = batch.cache ? append_to_cache(fresh, batch) : fresh;
  context_.stream.run(operation(queries_of(qkv), seen, out, *log_sum, batch));
  return log_sum;
}

runtime::Buffer SelfAttention::backward(const Tensor& qkv, const Tensor& out, const Tensor& log_sum,
                                        const Tensor& d_out, const MicroBatch& batch) const {
  runtime::Buffer d_qkv = context_.take(qkv.rows, qkv.cols);
  context_.stream.run(runtime::AttentionBackward{
      .forward = operation(queries_of(qkv), keys_and_values_of(qkv), out, log_sum, batch),
      .d_out = d_out,
      .d_q = queries_of(*d_qkv),
      .d_k = d_qkv->slice_cols(query_width_, key_width_),
      .d_v = d_qkv->slice_cols(query_width_ + key_width_, key_width_)});
  rotate(*d_qkv, true, batch);
  return d_qkv;
}

runtime::Attention SelfAttention::operation(const Tensor& queries, const Tensor& keys_and_values,
                                            const Tensor& out, const Tensor& log_sum,
                                            const MicroBatch& batch) const {
  return {.q = queries,
          .k = keys_and_values.slice_cols(0, key_width_),
          .v = keys_and_values.slice_cols(key_width_, key_width_),
          .out = out,
          .log_sum = log_sum,
          .first_key = batch.first_key,
          .last_key = batch.last_key,
          .last_query = batch.last_query,
          .sequences = batch.sequences,
          .head_size = context_.model.head_size()};
}

void SelfAttention::rotate(const Tensor& qkv, bool backward, const MicroBatch& batch) const {
  if (frequencies_.empty()) return;
  context_.stream.run(runtime::Rotary{.values = qkv.slice_cols(0, query_width_ + key_width_),
                                      .positions = batch.positions,
                                      .frequencies = frequencies_,
                                      .backward = backward});
}

Tensor SelfAttention::append_to_cache(const Tensor& keys_and_values,
                                      const MicroBatch& batch) const {
  const Tensor& cached = batch.cache->blocks[block_];
  const int64_t capacity = cached.rows / batch.sequences;
  for (int64_t sequence = 0; sequence < batch.sequences; ++sequence) {
    const int64_t first = sequence * capacity + batch.cache->filled;
    context_.stream.run(
        runtime::Copy{.in = keys_and_values.slice_rows(sequence * batch.length, batch.length),
                      .out = cached.slice_rows(first, batch.length)});
  }
  return cached;
}

}  // namespace triax::model
