// What all layers of one rank share, and how activations move among tensor ranks.
//
// Between layers a rank holds its own rows of the residual stream: every token's, or under sequence
// parallelism an equal run of them.
#pragma once

#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "model/layers/model_config.h"
#include "runtime/comm/group.h"
#include "runtime/device/arena.h"
#include "runtime/device/device.h"

namespace triax::model {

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
  runtime::Stream& stream;
  runtime::Arena& arena;
  runtime::Group& tensor_ranks;
  runtime::Group& context_ranks;
  runtime::Group& expert_ranks;
  runtime::DeviceTuning tuning;
  bool exact = false;    // whether every sum has the order that it has on one rank
  bool in_int8 = false;  // whether the products of large weights round their operands to 8 bits

  runtime::Buffer take(int64_t rows, int64_t cols) const { return arena.take(dtype, rows, cols); }

  // For the three products of a large weight.
  void multiply(runtime::Matmul op) const {
    op.in_int8 = in_int8;
    stream.run(op);
  }

  runtime::Buffer copy_of(const Tensor& in) const;
  // A copy of the rows of `in` that the int32 `rows` list.
  runtime::Buffer pick_rows(const Tensor& in, const Tensor& rows) const;

  bool splits_tokens() const { return sequence_parallel && tensor_ranks.size() > 1; }
  Range own_rows(int64_t tokens) const;

  // Whether tensor ranks must avoid partial sums, by the means of unsplit.h.
  bool unsplits() const { return exact && tensor_ranks.size() > 1; }

  // This rank's own rows of a matrix that has all tokens'.
  runtime::Buffer keep_own_rows(runtime::Buffer all) const;
  // Sums each rank's `partial` results for all tokens, and gives this rank's own rows of the sum.
  runtime::Buffer reduce(runtime::Buffer partial) const;
  // As `reduce`, for the result of a product with a split depth, which is whole under `unsplits`.
  runtime::Buffer finish_product(runtime::Buffer result) const {
    return unsplits() ? keep_own_rows(std::move(result)) : reduce(std::move(result));
  }

  // All tokens' rows from each rank's `own`. Empty if `own` has them all already.
  runtime::Buffer gather(const Tensor& own) const;
};

// Throws InputError if the device has no attention for heads so wide.
void check_head_size(const ModelConfig& model, const runtime::DeviceTuning& tuning);

// The buffer's tensor, or `fallback` if it is empty.
inline Tensor value_or(const runtime::Buffer& buffer, const Tensor& fallback) {
  return buffer ? *buffer : fallback;
}

}  // namespace triax::model
