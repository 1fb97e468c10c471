// The sequences that pass through the model together.
#pragma once

#include <cstdint>
#include <span>

#include "base/tensor.h"

namespace triax::model {

// The keys and values of earlier tokens, for decoding.
struct KvCache {
  // By block of the whole model: [sequences × capacity, this rank's key columns, then its values].
  std::span<const Tensor> blocks;
  int64_t filled = 0;  // tokens already there, in each sequence
};

struct MicroBatch {
  int index = 0;  // within the step
  int64_t sequences = 0;
  int64_t length = 0;

  // Each is int32, [1, tokens].
  Tensor ids;
  Tensor positions;
  Tensor targets;     // negative for padding
  Tensor first_key;   // optional, as in Attention
  Tensor last_key;    // optional, but needed with a cache
  Tensor last_query;  // optional

  // Optional int32 [1, any], and not for training or sequence parallelism: the rows to keep after
  // the last attention. They may repeat. Targets and results are then indexed like them.
  Tensor kept_rows;

  // Optional results, by token.
  Tensor losses;      // fp32, [1, tokens]
  Tensor logits;      // fp32, [tokens, own ids]
  Tensor statistics;  // fp32, [tokens, 3]: LossStatistics of the rank's own ids
  Tensor likeliest;   // int32, [1, tokens], with the statistics: counted from the rank's first id

  // Training keeps what the backward pass needs, and applies dropout.
  bool training = false;
  bool ends_step = false;    // no later micro-batch adds to the gradients
  float loss_scale = 1;      // 1 / the unpadded tokens of the whole step
  uint64_t dropout_key = 0;  // the run's
  int64_t first_token = 0;   // the run-wide index of its first token

  const KvCache* cache = nullptr;

  int64_t tokens() const { return sequences * length; }
};

}  // namespace triax::model
