// What all layers of one rank share, and how activations move among tensor ranks.
//
// Between layers a rank holds its own rows of the residual stream: every token's, or under sequence
// parallelism an equal run of them.
#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "comm/group.h"
#include "device/arena.h"
#include "device/device.h"
#include "model/model_config.h"

namespace triax {

enum class Recompute {
  none,
  selective,  // norm and activation outputs
  full,       // all but each block's input
};

struct Context {
  ModelConfig model;
  DType dtype;  // of weights and activations
  bool sequence_parallel;
  Recompute recompute;
  Stream& stream;
  Arena& arena;
  Group& tensor_ranks;
  Grain grain;

  Buffer take(int64_t rows, int64_t cols) const { return arena.take(dtype, rows, cols); }

  // A copy of the rows of `in` that the int32 `rows` list.
  Buffer pick_rows(const Tensor& in, const Tensor& rows) const;

  bool splits_tokens() const { return sequence_parallel && tensor_ranks.size() > 1; }
  Range own_rows(int64_t tokens) const;

  // Sums each rank's `partial` results for all tokens, and gives this rank's own rows of the sum.
  Buffer reduce(Buffer partial) const;

  // All tokens' rows from each rank's `own`. Empty if `own` has them all already.
  Buffer gather(const Tensor& own) const;
};

// The buffer's tensor, or `fallback` if it is empty.
inline Tensor value_or(const Buffer& buffer, const Tensor& fallback) {
  return buffer ? *buffer : fallback;
}

}  // namespace triax
