#include "runtime/doctor/samples.h"

#include <algorithm>
#include <cmath>

namespace triax::runtime {

void run_on_reference(const Operation& operation) {
  make_reference_device()->open_stream(1)->run(operation);
}

Matmul make_product(Operands& make, ProductSize size, bool transpose_a, bool transpose_b) {
  const auto [m, n, k] = size;
  return {.a = transpose_a ? make.random(k, m) : make.random(m, k),
          .b = transpose_b ? make.random(n, k) : make.random(k, n),
          .transpose_a = transpose_a,
          .transpose_b = transpose_b};
}

Attention make_attention(Operands& make, const AttentionSizes& sizes) {
  const auto [sequences, queries, keys, heads, kv_heads, head_size] = sizes;
  return {.q = make.random(sequences * queries, heads * head_size, 2),
          .k = make.random(sequences * keys, kv_heads * head_size, 2),
          .v = make.random(sequences * keys, kv_heads * head_size),
          .out = make.blank(sequences * queries, heads * head_size),
          .log_sum = make.blank_fp32(sequences * heads, queries),
          .sequences = sequences,
          .head_size = head_size};
}

void mask_documents(Operands& make, const std::vector<int64_t>& starts, Attention& op) {
  op.documents = starts;
  op.first_key = make.integers(op.q.rows, [&](int64_t row) {
    return *(std::ranges::upper_bound(starts, row) - 1) % op.queries();
  });
}

AttentionBackward make_backward(Operands& make, const Attention& forward) {
  return {.forward = forward,
          .d_out = make.random(forward.q.rows, forward.q.cols),
          .d_q = make.blank(forward.q.rows, forward.q.cols),
          .d_k = make.blank(forward.k.rows, forward.k.cols),
          .d_v = make.blank(forward.k.rows, forward.k.cols)};
}

Norm make_norm(Operands& make, int64_t rows, int64_t cols) {
  return {make.random(rows, cols, 3), make.random(1, cols), make.random(1, cols),
          make.blank(rows, cols), make.blank_fp32(rows, 2)};
}

Norm make_rms_norm(Operands& make, int64_t rows, int64_t cols) {
  Norm op = make_norm(make, rows, cols);
  op.bias = {};
  return op;
}

NormBackward make_backward(Operands& make, const Norm& forward) {
  run_on_reference(forward);
  const int64_t rows = forward.in.rows;
  const int64_t cols = forward.in.cols;
  return {.in = forward.in,
          .gain = forward.gain,
          .statistics = forward.statistics,
          .d_out = make.random(rows, cols),
          .d_in = make.blank(rows, cols),
          .d_gain = make.blank_fp32(1, cols),
          .d_bias = forward.bias ? make.blank_fp32(1, cols) : Tensor()};
}

Activation make_gated(Operands& make, MatrixSize size, Nonlinearity function, float range) {
  return {make.random(size.rows, size.cols, range), make.blank(size.rows, size.cols), function,
          make.random(size.rows, size.cols)};
}

ActivationBackward make_backward(Operands& make, const Activation& forward) {
  const Tensor& in = forward.in;
  return {.in = in,
          .d_out = make.random(in.rows, in.cols),
          .d_in = make.blank(in.rows, in.cols),
          .function = forward.function,
          .up = forward.up,
          .d_up = forward.up ? make.blank(in.rows, in.cols) : Tensor()};
}

ScaledSum make_scaled_sum(Operands& make, MatrixSize size) {
  const ScaledSum op{.a = make.random_fp32(size.rows, size.cols),
                     .b = make.random(size.rows, size.cols),
                     .out = make.blank(size.rows, size.cols),
                     .a_factor = 3.5F,
                     .b_factor = -0.7F,
                     .a_squares = make.blank_fp32(1, 1)};
  set_value(op.a_squares, 0, 0, 7);
  return op;
}

std::vector<double> frequencies_of(int64_t pairs) {
  std::vector<double> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) frequencies[i] = std::pow(1e4, -1.0 * i / pairs);
  return frequencies;
}

Rotary make_rotary(Operands& make, int64_t rows, const std::vector<double>& frequencies,
                   int64_t spare) {
  const int64_t head_size = 2 * std::ssize(frequencies) + spare;
  return {make.random(rows, 5 * head_size + 5).slice_cols(0, 5 * head_size),
          make.integers(rows, [](int64_t row) { return random_bits(9, row) % (1 << 20); }),
          frequencies, head_size, spare > 0 ? 1.2F : 1};
}

GroupedMatmul make_grouped(Operands& make, const std::vector<int64_t>& starts, MatrixSize weight,
                           ProductPass pass) {
  const int64_t groups = std::ssize(starts) - 1;
  const Tensor in = make.random(starts.back() + 2, weight.cols);
  const Tensor out = make.random(in.rows, weight.rows);
  if (pass == ProductPass::weight_gradient) {
    const Tensor gradient = make.random_fp32(groups * weight.rows, weight.cols);
    return {{.a = out, .b = in, .out = gradient, .transpose_a = true, .accumulate = true}, starts};
  }
  const Tensor weights = make.random(groups * weight.rows, weight.cols);
  if (pass == ProductPass::input_gradient) return {{out, weights, in}, starts};
  return {{in, weights, out, make.random(groups, weight.rows), false, true}, starts};
}

Route make_route(Operands& make, MatrixSize size, int64_t picks, bool normalises) {
  const Tensor logits = make.random_fp32(size.rows, size.cols, 3);
  for (int64_t row = 0; row < size.rows; ++row) {
    set_value(logits, row, row % size.cols, value_at(logits, row, 0));
  }
  return {logits, make.blank(DType::int32, size.rows, picks), make.blank_fp32(size.rows, picks),
          normalises};
}

RouteBackward make_backward(Operands& make, const Route& forward) {
  run_on_reference(forward);
  const int64_t rows = forward.logits.rows;
  return {.forward = forward,
          .d_weights = make.random_fp32(rows, forward.picks.cols),
          .loads = make.random_fp32(2, forward.logits.cols),
          .load_rows = make.integers(rows, [](int64_t row) { return (row + 1) % 3 - 1; }),
          .d_logits = make.blank_fp32(rows, forward.logits.cols),
          .losses = make.blank_fp32(rows, 2),
          .balance_scale = 0.7F,
          .z_scale = 0.1F};
}

MixRows make_mix(Operands& make, MatrixSize size, int64_t picks) {
  const MixRows op{make.random(size.rows * picks, size.cols),
                   make.blank(DType::int32, size.rows, picks), make.random_fp32(size.rows, picks),
                   make.blank(size.rows, size.cols)};
  for (int32_t i = 0; i < op.in.rows; ++i) op.picks.row<int32_t>(i % size.rows)[i / size.rows] = i;
  return op;
}

MixRowsBackward make_backward(Operands& make, const MixRows& forward) {
  return {forward.in,      forward.picks,
          forward.weights, make.random(forward.out.rows, forward.out.cols),
          forward.in,      make.blank_fp32(forward.picks.rows, forward.picks.cols)};
}

LossStatistics make_statistics(Operands& make, const Tensor& logits, Range shard,
                               const Tensor& out) {
  const Tensor targets = make.integers(logits.rows, [&](int64_t row) {
    return row % 5 == 4 ? -1 : static_cast<int64_t>(random_bits(5, row) % logits.cols);
  });
  return {logits.slice_cols(shard.begin, shard.size()), targets, out, shard.begin};
}

Loss make_loss(Operands& make, MatrixSize size, int64_t shard) {
  const Tensor logits = make.random_fp32(size.rows, size.cols, 12);
  const Tensor statistics = make.blank_fp32(3 * size.rows, 3);
  const Range shards[] = {{0, size.cols / 3}, {size.cols / 3, size.cols}, {size.cols, size.cols}};
  Loss op{.statistics = statistics,
          .losses = make.blank_fp32(1, size.rows),
          .first_id = shards[shard].begin,
          .scale = 0.25F};
  for (int64_t i = 0; i < 3; ++i) {
    const LossStatistics first =
        make_statistics(make, logits, shards[i], statistics.slice_rows(i * size.rows, size.rows));
    run_on_reference(first);
    if (i == shard) op.logits = first.logits;
    op.targets = first.targets;
  }
  op.d_logits = make.blank(size.rows, op.logits.cols);
  return op;
}

Loss with_cap_and_z_loss(Operands& make, Loss op) {
  op.cap = 15;
  op.z_weight = 0.03F;
  op.z_losses = make.blank_fp32(1, op.logits.rows);
  return op;
}

Loss make_fused_loss(Operands& make, MatrixSize size) {
  const Tensor logits =
      make.random(size.rows, round_up(size.cols, 64), 12).slice_cols(0, size.cols);
  return {.logits = logits,
          .targets = make_statistics(make, logits, {0, size.cols}, {}).targets,
          .losses = make.blank_fp32(1, size.rows),
          .d_logits = logits,
          .scale = 0.25F};
}

AdamW make_adamw(Operands& make, int64_t count) {
  AdamW op{.gradient = make.random_fp32(1, count),
           .master = make.random_fp32(1, count),
           .moment1 = make.random_fp32(1, count),
           .moment2 = make.random_fp32(1, count),
           .gradient_scale = 0.7F,
           .lr = 0.05,
           .weight_decay = 0.1,
           .step = 3};
  for (int64_t i = 0; i < count; ++i) {
    set_value(op.moment2, 0, i, std::abs(value_at(op.moment2, 0, i)));
  }
  if (make.dtype() == DType::bf16) op.rounded = make.blank(1, count);
  return op;
}

}  // namespace triax::runtime
