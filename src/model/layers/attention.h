// Self-attention over a tensor rank's heads, with any rotary positions and cache.
#pragma once

#include <vector>

#include "model/layers/context.h"
#include "model/layers/micro_batch.h"

namespace triax::model {

// `qkv` is [tokens, the rank's queries, then its keys, then its values].
class SelfAttention {
 public:
  SelfAttention(const Context& context, int64_t block);

  // Rotates `qkv` in place and fills `out`. Gives the log_sum that the backward pass needs.
  runtime::Buffer forward(const Tensor& qkv, const Tensor& out, const MicroBatch& batch) const;

  // The gradient of `qkv` as it was before the rotation.
  runtime::Buffer backward(const Tensor& qkv, const Tensor& out, const Tensor& log_sum,
                           const Tensor& d_out, const MicroBatch& batch) const;

 private:
  Tensor queries_of(const Tensor& qkv) const { return qkv.slice_cols(0, query_width_); }
  Tensor keys_and_values_of(const Tensor& qkv) const {
    return qkv.slice_cols(query_width_, 2 * key_width_);
  }

  runtime::Attention operation(const Tensor& queries, const Tensor& keys_and_values,
                               const Tensor& out, const Tensor& log_sum,
                               const MicroBatch& batch) const;
  void rotate(const Tensor& qkv, bool backward, const MicroBatch& batch) const;
  // Gives the whole cache of this block.
  Tensor append_to_cache(const Tensor& keys_and_values, const MicroBatch& batch) const;

  const Context& context_;
  int64_t block_;
  int64_t query_width_;
  int64_t key_width_;
  std::vector<double> frequencies_;  // empty without rotary positions
};

}  // namespace triax::model
