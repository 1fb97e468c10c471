// A block's self-attention over one tensor rank's heads: the `qkv` projection, any QK norm, rotary
// positions and cache, attention itself, and the `out` projection.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/layers/head_exchange.h"
#include "model/layers/layer.h"
#include "model/layers/linear.h"
#include "model/layers/qk_norm.h"

namespace triax::model {

class Attention {
 public:
  struct Saved {
    // [tokens, the rank's queries, keys and values], after the rotation and any HeadExchange.
    runtime::Buffer qkv;
    runtime::Buffer attended;  // [tokens, the rank's heads]
    runtime::Buffer log_sum;
    QkNorm::Saved query_norm;
    QkNorm::Saved key_norm;
    Linear::Saved qkv_layer;
    Linear::Saved out_layer;
    runtime::Buffer d_qkv;  // from backward_input to backward_weights
  };

  Attention(const Context& context, const std::string& name, int64_t block);

  // The forward pass has two steps, so that the block can drop unwanted rows between them.
  void attend(const Tensor& input, Saved& saved, const MicroBatch& batch) const;
  runtime::Buffer project(Saved& saved, const Bypass& bypass) const {
    return out_.forward(*saved.attended, bypass, saved.out_layer);
  }

  // `d_output` covers all tokens, and the result the rank's own rows.
  runtime::Buffer backward_input(const Tensor& d_output, Saved& saved,
                                 const MicroBatch& batch) const;
  void backward_weights(const Tensor& input, const Tensor& d_output, const Saved& saved) const;

  std::vector<Parameter*> parameters();

 private:
  const HeadExchange& heads_for(const MicroBatch& batch) const {
    return batch.context_parts > 1 ? shared_heads_ : all_heads_;
  }
  // For a run of the heads of saved.qkv. `attended` has all of those heads.
  runtime::Attention operation(const HeadExchange::HeadRun& run, const Saved& saved,
                               const Tensor& attended, const MicroBatch& batch) const;
  // Gives the gradient of saved.qkv.
  runtime::Buffer attend_backward(runtime::Buffer d_attended, const Saved& saved,
                                  const MicroBatch& batch) const;
  void rotate(const Tensor& qkv, bool backward, const MicroBatch& batch) const;
  void append_to_cache(const Tensor& keys_and_values, const MicroBatch& batch) const;

  const Context& context_;
  int64_t block_;
  int64_t query_width_;
  int64_t key_width_;
  HeadExchange all_heads_;
  HeadExchange shared_heads_;
  Rotation rotation_;
  Rotation long_rotation_;
  ColumnLinear qkv_;
  RowLinear out_;
  std::optional<QkNorm> query_norm_;
  std::optional<QkNorm> key_norm_;
};

}  // namespace triax::model
