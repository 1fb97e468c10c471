// Operations on made-up operands, of any size.
#pragma once

#include <vector>

#include "base/arithmetic.h"
#include "runtime/device/operations.h"
#include "runtime/doctor/operands.h"

namespace triax::runtime {

void run_on_reference(const Operation& operation);

struct MatrixSize {
  int64_t rows;
  int64_t cols;
};

struct ProductSize {
  int64_t m;
  int64_t n;
  int64_t k;
};

struct AttentionSizes {
  int64_t sequences;
  int64_t queries;
  int64_t keys;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_size;
};

// The caller adds the output.
Matmul make_product(Operands& make, ProductSize size, bool transpose_a, bool transpose_b);

Attention make_attention(Operands& make, const AttentionSizes& sizes);
// Masks documents that start at these rows, which must outlive the operation.
void mask_documents(Operands& make, const std::vector<int64_t>& starts, Attention& op);
// `forward` must have run.
AttentionBackward make_backward(Operands& make, const Attention& forward);

Norm make_norm(Operands& make, int64_t rows, int64_t cols);
Norm make_rms_norm(Operands& make, int64_t rows, int64_t cols);
// Runs the forward pass first.
NormBackward make_backward(Operands& make, const Norm& forward);

inline constexpr Nonlinearity all_nonlinearities[] = {Nonlinearity::gelu_tanh,
                                                      Nonlinearity::gelu_erf, Nonlinearity::silu};

// Inputs lie within ± `range`.
Activation make_gated(Operands& make, MatrixSize size, Nonlinearity function = Nonlinearity::silu,
                      float range = 4);
ActivationBackward make_backward(Operands& make, const Activation& forward);

// With operands of both types, and a norm to divide by.
ScaledSum make_scaled_sum(Operands& make, MatrixSize size);

// Llama's rotary frequencies, for heads of 2 × `pairs` columns.
std::vector<double> frequencies_of(int64_t pairs);
// Five heads are rotated, but for `spare` columns of each. The columns after them must stay too.
Rotary make_rotary(Operands& make, int64_t rows, const std::vector<double>& frequencies,
                   int64_t spare = 0);

// A pass of a layer of experts, each with a `weight` matrix. The rows end a little after the
// groups, whose `starts` must outlive the operation.
enum class ProductPass { forward, input_gradient, weight_gradient };
GroupedMatmul make_grouped(Operands& make, const std::vector<int64_t>& starts, MatrixSize weight,
                           ProductPass pass);

// `size` is that of the logits. Each row has a tie.
Route make_route(Operands& make, MatrixSize size, int64_t picks, bool normalises);
// Runs the forward pass first. Every third row has no load.
RouteBackward make_backward(Operands& make, const Route& forward);

// `size` is that of the output.
MixRows make_mix(Operands& make, MatrixSize size, int64_t picks);
MixRowsBackward make_backward(Operands& make, const MixRows& forward);

// The statistics of one shard of `logits`. Every fifth row is padding.
LossStatistics make_statistics(Operands& make, const Tensor& logits, Range shard,
                               const Tensor& out);
// On one of three shards, of which the last is empty.
Loss make_loss(Operands& make, MatrixSize size, int64_t shard);

// Adds a z-loss, and a cap that no made-up logit exceeds.
Loss with_cap_and_z_loss(Operands& make, Loss op);

// The fused form, in place, for a vocabulary that is not split.
Loss make_fused_loss(Operands& make, MatrixSize size);

AdamW make_adamw(Operands& make, int64_t count);

}  // namespace triax::runtime
