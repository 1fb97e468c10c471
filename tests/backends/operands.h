// Tensors in host memory for tests of operations: the same calls give the same values.
#pragma once

#include <cmath>
#include <deque>
#include <limits>
#include <vector>

#include "backends/reference/reference.h"
#include "base/random.h"

namespace triax::testing {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline float value_at(const Tensor& tensor, int64_t row, int64_t col) {
  if (tensor.dtype == DType::int32) return static_cast<float>(tensor.row<int32_t>(row)[col]);
  if (tensor.dtype == DType::bf16) return to_float(tensor.row<Bf16>(row)[col]);
  return tensor.row<float>(row)[col];
}

inline void set_value(const Tensor& tensor, int64_t row, int64_t col, float value) {
  if (tensor.dtype == DType::bf16) {
    tensor.row<Bf16>(row)[col] = to_bf16(value);
  } else {
    tensor.row<float>(row)[col] = value;
  }
}

inline void run_on_reference(const Operation& operation) {
  make_reference_device()->open_stream(1)->run(operation);
}

struct Placement {
  int64_t gap = 0;    // elements between rows
  int64_t shift = 0;  // elements before the first row
};

// All bytes outside the values are 0xff, which is NaN in both types. So a read out of bounds, or of
// an output, spoils the result.
class Operands {
 public:
  struct Entry {
    std::vector<std::byte> bytes;
    Tensor view;
  };

  explicit Operands(DType dtype = DType::fp32, Placement placement = {})
      : dtype_(dtype), placement_(placement) {}

  DType dtype() const { return dtype_; }
  const std::deque<Entry>& entries() const { return entries_; }

  Tensor blank(int64_t rows, int64_t cols) { return blank(dtype_, rows, cols); }
  Tensor blank_fp32(int64_t rows, int64_t cols) { return blank(DType::fp32, rows, cols); }

  Tensor blank(DType dtype, int64_t rows, int64_t cols) {
    const int64_t stride = cols + placement_.gap;
    const int64_t length = placement_.shift + rows * stride + 16;
    Entry& entry = entries_.emplace_back();
    entry.bytes.assign(length * size_of(dtype), std::byte{0xff});
    entry.view = {entry.bytes.data() + placement_.shift * size_of(dtype), dtype, rows, cols,
                  stride};
    return entry.view;
  }

  // Uniform between -size and size.
  Tensor random(int64_t rows, int64_t cols, float size = 1) {
    return filled(blank(rows, cols), size);
  }
  Tensor random_fp32(int64_t rows, int64_t cols, float size = 1) {
    return filled(blank_fp32(rows, cols), size);
  }

  // A vector of value(index).
  template <typename Function>
  Tensor integers(int64_t count, const Function& value) {
    const Tensor tensor = blank(DType::int32, 1, count);
    for (int64_t i = 0; i < count; ++i) tensor.row<int32_t>(0)[i] = static_cast<int32_t>(value(i));
    return tensor;
  }

 private:
  Tensor filled(const Tensor& tensor, float size) const {
    const auto key = static_cast<uint32_t>(mix64(entries_.size()));
    for (int64_t row = 0; row < tensor.rows; ++row) {
      for (int64_t col = 0; col < tensor.cols; ++col) {
        const uint32_t bits = mix32(key + row * tensor.cols + col);
        set_value(tensor, row, col, size * (static_cast<float>(bits) * 0x1p-31F - 1));
      }
    }
    return tensor;
  }

  DType dtype_;
  Placement placement_;
  std::deque<Entry> entries_;
};

struct AttentionSizes {
  int64_t sequences;
  int64_t queries;
  int64_t keys;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_size;
};

inline Attention make_attention(Operands& make, const AttentionSizes& sizes) {
  const auto [sequences, queries, keys, heads, kv_heads, head_size] = sizes;
  return {.q = make.random(sequences * queries, heads * head_size, 2),
          .k = make.random(sequences * keys, kv_heads * head_size, 2),
          .v = make.random(sequences * keys, kv_heads * head_size),
          .out = make.blank(sequences * queries, heads * head_size),
          .log_sum = make.blank_fp32(sequences * heads, queries),
          .sequences = sequences,
          .head_size = head_size};
}

// Of a forward pass that has run.
inline AttentionBackward make_backward(Operands& make, const Attention& forward) {
  return {.forward = forward,
          .d_out = make.random(forward.q.rows, forward.q.cols),
          .d_q = make.blank(forward.q.rows, forward.q.cols),
          .d_k = make.blank(forward.k.rows, forward.k.cols),
          .d_v = make.blank(forward.k.rows, forward.k.cols)};
}

inline Norm make_norm(Operands& make, int64_t rows, int64_t cols) {
  return {make.random(rows, cols, 3), make.random(1, cols), make.random(1, cols),
          make.blank(rows, cols), make.blank_fp32(rows, 2)};
}

inline Norm make_rms_norm(Operands& make, int64_t rows, int64_t cols) {
  Norm op = make_norm(make, rows, cols);
  op.bias = {};
  return op;
}

// Runs the forward pass first.
inline NormBackward make_backward(Operands& make, const Norm& forward) {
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

// Llama's, for heads of twice as many columns.
inline std::vector<double> frequencies_of(int64_t pairs) {
  std::vector<double> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) frequencies[i] = std::pow(1e4, -1.0 * i / pairs);
  return frequencies;
}

}  // namespace triax::testing
