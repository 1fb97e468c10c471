// The operations that a back end computes, each a struct of views.
//
// Conventions:
// - Outputs are overwritten, except where a comment says "+=".
// - An operand marked fp32 or int32 has that type. The others share one type, fp32 or bf16, unless
//   a comment frees them. Arithmetic is fp32, and a bf16 result is rounded once, to nearest even.
//   A back end may multiply bf16 matrices in block-scaled int16, which errs far less than bf16.
// - Matrices may be strided, and may have no rows. Outputs do not overlap inputs unless a comment
//   allows it.
// - The bits of a result depend on the values, the shapes and the thread count, never on addresses
//   or timing.
// - NaN in an input reaches the output, so that divergence cannot hide.
// - What a comment marks as fused is only for a device whose tuning says that it fuses.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <variant>

#include "base/random.h"
#include "base/tensor.h"

namespace triax::runtime {

struct Zero {
  Tensor out;  // any type
};

// Converts between fp32 and bf16 where the types differ.
struct Copy {
  Tensor in;
  Tensor out;
};

// out = (terms[0] + terms[1]) + ..., in that order. `out` may be one of the terms.
struct Sum {
  std::span<const Tensor> terms;
  Tensor out;
};

// out = a_factor × a + b_factor × b. Each of the three is fp32 or bf16.
struct ScaledSum {
  static constexpr float least_norm = 1e-7F;

  Tensor a;
  Tensor b;    // optional
  Tensor out;  // may be a or b
  float a_factor = 1;
  float b_factor = 1;
  Tensor a_squares;  // optional fp32 [1, 1]: a is divided by its root, or by least_norm if more
};

// A matrix of int8 weights has an fp32 scale for each run of this many columns of a row.
constexpr int64_t scaled_depth = 256;

// out = a · b + bias, with a: [m, k] and b: [k, n] after any transposition.
struct Matmul {
  Tensor a;
  Tensor b;
  Tensor out;   // [m, n]; the operands' type or fp32
  Tensor bias;  // optional, [1, n]
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;  // out +=; needs no bias
  Tensor b_scales;          // if b is int8, and then transposed beside a bf16 `a`
  Tensor residual;          // fused, and optional: as `out`, and added to it unless it accumulates
  bool in_int8 = false;     // lets a device that multiplies_in_int8 round bf16 operands to 8 bits

  constexpr int64_t depth() const { return transpose_a ? a.rows : a.cols; }
};

// A product for each run of a's rows, such as an expert's tokens. A weight, a bias or a weight's
// gradient holds the groups' matrices one under another: that is `b`, or `out` if `a` is
// transposed. The other of the two is cut like `a`. Rows after the last group are left alone.
struct GroupedMatmul {
  Matmul stacked;                   // without a residual
  std::span<const int64_t> starts;  // on the host: each group's first row, and then the end

  int64_t groups() const { return std::ssize(starts) - 1; }
  Matmul group(int64_t index) const {
    const auto run = [&](const Tensor& all) {
      return all.slice_rows(starts[index], starts[index + 1] - starts[index]);
    };
    const auto own = [&](const Tensor& all) {
      return all.slice_rows(index * (all.rows / groups()), all.rows / groups());
    };
    Matmul op = stacked;
    op.a = run(op.a);
    op.b = op.transpose_a ? run(op.b) : own(op.b);
    op.out = op.transpose_a ? own(op.out) : run(op.out);
    op.bias = own(op.bias);
    op.b_scales = own(op.b_scales);
    return op;
  }
};

// out += the sum of the rows of `in`: a bias's gradient.
struct SumRows {
  Tensor in;
  Tensor out;  // fp32, [1, cols]
};

// Layer normalisation of each row. Without a bias it is RMS normalisation, whose mean is 0.
struct Norm {
  Tensor in;
  Tensor gain;  // [1, cols]
  Tensor bias;  // optional, [1, cols]
  Tensor out;
  Tensor statistics;  // fp32, [rows, 2]: the mean and 1 / sqrt(variance + epsilon)
  float epsilon = 1e-5F;
};

struct NormBackward {
  Tensor in;
  Tensor gain;
  Tensor statistics;
  Tensor d_out;
  Tensor d_residual;  // optional: the gradient that bypassed the norm, added to d_in
  Tensor d_in;        // may be d_out or d_residual
  Tensor d_gain;      // fp32, [1, cols]
  Tensor d_bias;      // as d_gain; absent for RMS normalisation
};

enum class Nonlinearity { gelu_tanh, gelu_erf, silu };

// out = function(in) × up
struct Activation {
  Tensor in;
  Tensor out;
  Nonlinearity function = Nonlinearity::gelu_tanh;
  Tensor up;  // optional: what a gated unit multiplies by
};

struct ActivationBackward {
  Tensor in;
  Tensor d_out;
  Tensor d_in;  // may be d_out or in
  // Fused, and optional without `up`: fp32 [1, cols], the sum of d_in's rows before rounding.
  Tensor d_bias;
  Nonlinearity function = Nonlinearity::gelu_tanh;
  Tensor up;
  Tensor d_up;  // with `up`, which it may be
};

// values = cap × tanh(values / cap), in place. Loss takes the gradient through it.
struct SoftCap {
  Tensor values;
  float cap = 1;
};

// Rotary positions, in place. With n frequencies, columns i and i + n of each head turn as a pair
// by position × frequencies[i], a product that is taken in double precision.
struct Rotary {
  Tensor values;                        // [rows, heads × head_size]
  Tensor positions;                     // int32, [1, rows]
  std::span<const double> frequencies;  // on the host
  int64_t head_size = 0;                // at least 2n; later columns stay as they are
  float factor = 1;                     // multiplies the pairs
  bool backward = false;                // turns the other way, which is the gradient
};

// A dropout mask, as a function of the position in the whole run. Kept values are divided by
// 1 - probability.
struct Dropout {
  float probability = 0;
  uint64_t key = 0;
  int64_t first_row = 0;  // the run-wide index of the token in row 0

  constexpr uint64_t row_key(int64_t row) const { return random_bits(key, first_row + row); }
  constexpr uint32_t threshold() const { return static_cast<uint32_t>(probability * 0x1p24F); }

  constexpr bool keeps(int64_t row, int64_t col) const {
    const uint64_t bits = row_key(row);
    const uint32_t counter = static_cast<uint32_t>(bits) + static_cast<uint32_t>(col);
    return mix32(mix32(counter) ^ static_cast<uint32_t>(bits >> 32)) >> 8 >= threshold();
  }
};

// out = residual + dropout(branch + bias). With neither option it is dropout, and its own gradient.
struct AddBranch {
  Tensor branch;
  Tensor bias;      // optional, [1, cols]
  Tensor residual;  // optional
  Tensor out;       // may be branch or residual
  Dropout dropout;
};

// softmax(q · kᵀ × scale()) · v for each sequence and head, without storing the scores.
// Each sequence has `queries` rows of q and `keys` rows of k and v. A query sees the keys from its
// first_key to its last_key, counted within its sequence: at least one. The two bounds express
// causality, packed documents, position offsets and a partly filled cache. Rows of k and v past a
// sequence's largest last_key are never read.
//
// A key is also hidden from the queries after its last_query. That expresses a tree of texts which
// share their starts, listed depth first. Hidden values must be finite.
struct Attention {
  Tensor q;           // [sequences × queries, heads × head_size]
  Tensor k;           // [sequences × keys, kv_heads × head_size]; kv_heads divides heads
  Tensor v;           // as k
  Tensor out;         // as q
  Tensor log_sum;     // fp32, [sequences × heads, queries]: log of each softmax's denominator
  Tensor first_key;   // optional int32, [1, sequences × queries]; else 0
  Tensor last_key;    // optional, as first_key; else the query's index + keys - queries
  Tensor last_query;  // optional int32, [1, sequences × keys]
  int64_t sequences = 1;
  int64_t head_size = 0;
  // Optional, on the host. If first_key is each query's document's start: the rows of those starts.
  std::span<const int64_t> documents;
  int64_t window = 0;  // if not 0, a query sees only this many keys, up to its last_key
  int64_t scalar = 0;  // if not 0, it stands for head_size in scale()
  float cap = 0;       // if not 0, the scaled scores pass through a SoftCap

  double scale() const { return 1 / std::sqrt(scalar > 0 ? scalar : head_size); }
  // The first key that a query sees, from its two bounds.
  constexpr int64_t first_in_window(int64_t first, int64_t last) const {
    return window > 0 && last - first >= window ? last - window + 1 : first;
  }
  int64_t queries() const { return q.rows / sequences; }
  int64_t keys() const { return k.rows / sequences; }
  int64_t heads() const { return q.cols / head_size; }
  int64_t kv_heads() const { return k.cols / head_size; }
};

struct AttentionBackward {
  Attention forward;  // with the results that it gave
  Tensor d_out;
  Tensor d_q;
  Tensor d_k;
  Tensor d_v;
};

// Row i of out = row ids[i] - first_id of the table, or zeros if this shard lacks that row.
struct Embedding {
  Tensor ids;  // int32, [1, rows]
  Tensor table;
  Tensor out;
  int64_t first_id = 0;
  bool accumulate = false;  // out +=
  Tensor table_scales;      // if the table is int8; then `out` is bf16, and is overwritten
  Tensor table_columns;     // with those, fp32 [2, cols]: each column's factor, then its offset
};

struct EmbeddingBackward {
  Tensor ids;
  Tensor d_out;
  Tensor d_table;  // fp32, +=, in the order of the rows of d_out
  int64_t first_id = 0;
};

// Chooses each row's experts: those with the largest logits, and of equals the first. A NaN counts
// as the least, so the picks are always different experts.
struct Route {
  Tensor logits;            // fp32, [rows, experts]
  Tensor picks;             // int32, [rows, k], the best first
  Tensor weights;           // fp32, as picks: their probabilities under the softmax
  bool normalises = false;  // whether a row's weights are scaled to add up to 1
};

// A row that has a load also gets two losses: the balancing term, which is the sum over experts of
// load × probability, and the z-loss, which is log(the softmax's denominator)².
struct RouteBackward {
  Route forward;     // with the results that it gave
  Tensor d_weights;  // fp32
  Tensor loads;      // fp32, [any, experts]
  Tensor load_rows;  // int32, [1, rows]: each row's among the loads, or -1 for none
  Tensor d_logits;   // fp32
  Tensor losses;     // fp32, [rows, 2], without their scales
  float balance_scale = 0;
  float z_scale = 0;
};

// Row i of out = the sum over j of weights[i, j] × row picks[i, j] of `in`, in that order.
struct MixRows {
  Tensor in;
  Tensor picks;    // int32, [rows, k]
  Tensor weights;  // optional fp32, as picks; else ones
  Tensor out;
};

// No row is picked twice. Those that are not picked are left alone.
struct MixRowsBackward {
  Tensor in;
  Tensor picks;
  Tensor weights;
  Tensor d_out;
  Tensor d_in;       // may be `in`
  Tensor d_weights;  // fp32
};

// The first half of cross-entropy, on one shard of the vocabulary.
struct LossStatistics {
  Tensor logits;   // [rows, the shard's ids]; fp32, or if fused bf16
  Tensor targets;  // int32, [1, rows]; a negative one marks padding
  // fp32, [rows, 3]: the largest logit, the sum of exp(logit - largest), and the target's logit if
  // this shard has it, else 0.
  Tensor statistics;
  int64_t first_id = 0;
};

// The second half, given the statistics of all shards. Padding has loss 0 and gradient 0. In the
// fused form the statistics are absent, and it finds them itself from the whole vocabulary's
// logits.
struct Loss {
  Tensor logits;
  Tensor targets;
  Tensor statistics;  // fp32, [shards × rows, 3], shard after shard
  Tensor losses;      // fp32, [1, rows]
  Tensor d_logits;    // optional, of either type, or `logits` itself: scale × (softmax - one-hot)
  int64_t first_id = 0;
  float scale = 1;
  float cap = 0;  // if not 0, the logits have had this SoftCap, and d_logits is of those before it
  // d_logits also has the gradient of z_weight × log(the softmax's denominator)², the z-loss.
  float z_weight = 0;
  Tensor z_losses;  // optional, as `losses`
};

// The first column of each row that has its largest value. With a NaN it is any column.
struct ArgMax {
  Tensor in;   // fp32, with at least one column
  Tensor out;  // int32, [1, rows]
};

// Added up in double precision across blocks, so that the error does not grow with the length.
struct SumOfSquares {
  static constexpr int64_t exponents = 256;

  Tensor in;   // fp32, [1, n]
  Tensor out;  // fp32, [1, 1]
  // Optional, in the place of `out` and not on a GPU: a sum that no order changes. It is int32
  // [1, 2 × exponents], and holds a 64-bit counter for each exponent field of fp32. Each square,
  // rounded to fp32, adds its 24-bit significand to its exponent's. +=
  Tensor counters;
};

// One AdamW update as PyTorch defines it, of gradient × gradient_scale. Vectors of one length.
struct AdamW {
  Tensor gradient;  // fp32
  Tensor master;    // fp32, updated
  Tensor moment1;   // fp32, updated
  Tensor moment2;   // fp32, updated
  Tensor rounded;   // optional bf16 copy of the new master
  float gradient_scale = 1;
  double lr = 0;
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double weight_decay = 0;
  int64_t step = 1;  // from 1, for the bias corrections
};

using Operation =
    std::variant<Zero, Copy, Sum, ScaledSum, Matmul, GroupedMatmul, SumRows, Norm, NormBackward,
                 Activation, ActivationBackward, SoftCap, Rotary, AddBranch, Attention,
                 AttentionBackward, Embedding, EmbeddingBackward, Route, RouteBackward, MixRows,
                 MixRowsBackward, LossStatistics, Loss, ArgMax, SumOfSquares, AdamW>;

inline bool is_fused(const Operation& operation) {
  if (const auto* op = std::get_if<Matmul>(&operation)) return op->residual.data != nullptr;
  if (const auto* op = std::get_if<ActivationBackward>(&operation))
    return op->d_bias.data != nullptr;
  if (const auto* op = std::get_if<LossStatistics>(&operation))
    return op->logits.dtype != DType::fp32;
  const auto* op = std::get_if<Loss>(&operation);
  return op != nullptr && (op->logits.dtype != DType::fp32 || !op->statistics);
}

}  // namespace triax::runtime
