#include "runtime/doctor/operands.h"

#include <algorithm>

#include "base/random.h"

namespace triax::runtime {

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

}  // namespace triax::runtime
