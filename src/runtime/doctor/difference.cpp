#include "runtime/doctor/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace triax::runtime {
namespace {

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
