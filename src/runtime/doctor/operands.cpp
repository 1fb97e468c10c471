#include "runtime/doctor/operands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"

namespace triax::runtime {
namespace {

using Views = std::vector<Tensor*>;

Views views_of(Zero& op) { return {&op.out}; }
Views views_of(Copy& op) { return {&op.in, &op.out}; }
Views views_of(Sum& op) { return {&op.out}; }  // its terms are not its own
Views views_of(ScaledSum& op) { return {&op.a, &op.b, &op.out, &op.a_squares}; }
Views views_of(Matmul& op) { return {&op.a, &op.b, &op.out, &op.bias, &op.b_scales, &op.residual}; }
Views views_of(GroupedMatmul& op) { return views_of(op.stacked); }
Views views_of(SumRows& op) { return {&op.in, &op.out}; }
Views views_of(Norm& op) { return {&op.in, &op.gain, &op.bias, &op.out, &op.statistics}; }
Views views_of(NormBackward& op) {
  return {&op.in,         &op.gain, &op.statistics, &op.d_out,
          &op.d_residual, &op.d_in, &op.d_gain,     &op.d_bias};
}
Views views_of(Activation& op) { return {&op.in, &op.out, &op.up}; }
Views views_of(ActivationBackward& op) {
  return {&op.in, &op.d_out, &op.d_in, &op.d_bias, &op.up, &op.d_up};
}
Views views_of(SoftCap& op) { return {&op.values}; }
Views views_of(Rotary& op) { return {&op.values, &op.positions}; }
Views views_of(AddBranch& op) { return {&op.branch, &op.bias, &op.residual, &op.out}; }
Views views_of(Attention& op) {
  return {&op.q, &op.k, &op.v, &op.out, &op.log_sum, &op.first_key, &op.last_key, &op.last_query};
}
Views views_of(AttentionBackward& op) {
  Views views = views_of(op.forward);
  views.insert(views.end(), {&op.d_out, &op.d_q, &op.d_k, &op.d_v});
  return views;
}
Views views_of(Embedding& op) {
  return {&op.ids, &op.table, &op.out, &op.table_scales, &op.table_columns};
}
Views views_of(EmbeddingBackward& op) { return {&op.ids, &op.d_out, &op.d_table}; }
Views views_of(Route& op) { return {&op.logits, &op.picks, &op.weights}; }
Views views_of(RouteBackward& op) {
  Views views = views_of(op.forward);
  views.insert(views.end(), {&op.d_weights, &op.loads, &op.load_rows, &op.d_logits, &op.losses});
  return views;
}
Views views_of(MixRows& op) { return {&op.in, &op.picks, &op.weights, &op.out}; }
Views views_of(MixRowsBackward& op) {
  return {&op.in, &op.picks, &op.weights, &op.d_out, &op.d_in, &op.d_weights};
}
Views views_of(LossStatistics& op) { return {&op.logits, &op.targets, &op.statistics}; }
Views views_of(Loss& op) {
  return {&op.logits, &op.targets, &op.statistics, &op.losses, &op.d_logits, &op.z_losses};
}
Views views_of(ArgMax& op) { return {&op.in, &op.out}; }
Views views_of(SumOfSquares& op) { return {&op.in, &op.out, &op.counters}; }
Views views_of(AdamW& op) {
  return {&op.gradient, &op.master, &op.moment1, &op.moment2, &op.rounded};
}

// An entry's bytes on the host and on the device.
struct Mirrored {
  std::byte* host;
  Memory memory;
  Tensor whole;
};

void move_to_device(Tensor& view, const std::vector<Mirrored>& copies) {
  if (!view) return;
  for (const Mirrored& copy : copies) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(view.data) - reinterpret_cast<uintptr_t>(copy.host);
    if (offset >= copy.whole.bytes()) continue;
    view.data = copy.whole.data + offset;
    return;
  }
  ensure(false, "a mirrored operation uses only its own operands");
}

constexpr double bf16_step = 0x1p-7;

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t col = 0; col < tensor.cols; ++col) {
      const double size = std::abs(value_at(tensor, row, col));
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
  }
  return largest;
}

std::optional<std::string> first_wrong_value(const Tensor& got, const Tensor& wanted,
                                             Tolerance tolerance) {
  const bool is_bf16 = got.dtype == DType::bf16;
  const double share = is_bf16 ? tolerance.bf16 : tolerance.fp32;
  const double allowed = got.dtype == DType::int32 ? 0 : share * largest_finite(wanted);
  for (int64_t row = 0; row < got.rows; ++row) {
    for (int64_t col = 0; col < got.cols; ++col) {
      const double a = value_at(got, row, col);
      const double b = value_at(wanted, row, col);
      if (std::isnan(b) ? std::isnan(a) : a == b) continue;
      const double rounding = is_bf16 ? bf16_step * std::abs(b) : 0;
      if (std::isfinite(b) && std::abs(a - b) <= allowed + rounding) continue;
      return fmt::format("[{}, {}] of [{}, {}] is {:g}, not {:g}", row, col, got.rows, got.cols, a,
                         b);
    }
  }
  return std::nullopt;
}

}  // namespace

bool Operands::Entry::has_untouched_margins() const {
  const auto is_blank = [](const std::byte* from, const std::byte* to) {
    return std::all_of(from, to, [](std::byte byte) { return byte == std::byte{0xff}; });
  };
  const std::byte* from = bytes.data();
  for (int64_t row = 0; row < view.rows; ++row) {
    const Tensor line = view.slice_rows(row, 1);
    if (!is_blank(from, line.data)) return false;
    from = line.data + line.bytes();
  }
  return is_blank(from, bytes.data() + bytes.size());
}

Tensor Operands::blank(DType dtype, int64_t rows, int64_t cols) {
  const int64_t stride = cols + placement_.gap;
  const int64_t length = placement_.shift + rows * stride + 16;
  Entry& entry = entries_.emplace_back();
  entry.bytes.assign(length * size_of(dtype), std::byte{0xff});
  entry.view = {entry.bytes.data() + placement_.shift * size_of(dtype), dtype, rows, cols, stride};
  return entry.view;
}

Tensor Operands::filled(const Tensor& tensor, float size) const {
  const auto key = static_cast<uint32_t>(mix64(entries_.size()));
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t col = 0; col < tensor.cols; ++col) {
      const uint32_t bits = mix32(key + row * tensor.cols + col);
      set_value(tensor, row, col, size * (static_cast<float>(bits) * 0x1p-31F - 1));
    }
  }
  return tensor;
}

std::vector<Tensor> tensors_of(Operation operation) {
  std::vector<Tensor> tensors;
  if (const Sum* sum = std::get_if<Sum>(&operation)) {
    tensors.assign(sum->terms.begin(), sum->terms.end());
  }
  for (const Tensor* view : std::visit([](auto& op) { return views_of(op); }, operation)) {
    tensors.push_back(*view);
  }
  return tensors;
}

void run_mirrored(const Operation& operation, Operands& operands, Device& device, Stream& stream) {
  std::vector<Mirrored> copies;
  for (Operands::Entry& entry : operands.entries()) {
    const int64_t bytes = std::ssize(entry.bytes);
    const Memory memory = device.allocate(bytes);
    const DType dtype = entry.view.dtype;
    copies.push_back({entry.bytes.data(), memory,
                      Tensor::dense(memory.get(), dtype, 1, bytes / size_of(dtype))});
    stream.upload(entry.bytes.data(), copies.back().whole);
  }

  Operation moved = operation;
  Views views = std::visit([](auto& op) { return views_of(op); }, moved);
  std::vector<Tensor> terms;
  if (Sum* sum = std::get_if<Sum>(&moved)) {
    terms.assign(sum->terms.begin(), sum->terms.end());
    sum->terms = terms;
    for (Tensor& term : terms) views.push_back(&term);
  }
  for (Tensor* view : views) move_to_device(*view, copies);

  stream.run(moved);
  for (const Mirrored& copy : copies) stream.download(copy.whole, copy.host);
}

std::optional<std::string> find_difference(const Operands& got, const Operands& wanted,
                                           Tolerance tolerance) {
  for (size_t i = 0; i < got.entries().size(); ++i) {
    const Operands::Entry& entry = got.entries()[i];
    if (!entry.has_untouched_margins()) return fmt::format("it wrote outside tensor {}", i);
    if (const auto fault = first_wrong_value(entry.view, wanted.entries()[i].view, tolerance)) {
      return fmt::format("in tensor {}, {}", i, *fault);
    }
  }
  return std::nullopt;
}

}  // namespace triax::runtime
