// Tensors in host memory on which to check operations, on any device and against the reference.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "runtime/backends/reference/reference.h"
#include "runtime/device/device.h"

namespace triax::runtime {

struct Placement {
  int64_t gap = 0;    // elements between rows
  int64_t shift = 0;  // elements before the first row
};

// The same calls give the same values.
//
// All bytes outside the values are 0xff, which is NaN in both types. So a read out of bounds, or of
// an output, spoils the result.
class Operands {
 public:
  struct Entry {
    std::vector<std::byte> bytes;
    Tensor view;

    bool has_untouched_margins() const;
  };

  explicit Operands(DType dtype = DType::fp32, Placement placement = {})
      : dtype_(dtype), placement_(placement) {}

  DType dtype() const { return dtype_; }
  const std::deque<Entry>& entries() const { return entries_; }
  std::deque<Entry>& entries() { return entries_; }

  Tensor blank(DType dtype, int64_t rows, int64_t cols);
  Tensor blank(int64_t rows, int64_t cols) { return blank(dtype_, rows, cols); }
  Tensor blank_fp32(int64_t rows, int64_t cols) { return blank(DType::fp32, rows, cols); }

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
  Tensor filled(const Tensor& tensor, float size) const;

  DType dtype_;
  Placement placement_;
  std::deque<Entry> entries_;
};

// An operation's tensors, absent ones too.
std::vector<Tensor> tensors_of(Operation operation);

// Copies all of `operands`, margins included, to the device, runs the operation there, and copies
// them back.
void run_mirrored(const Operation& operation, Operands& operands, Device& device, Stream& stream);

// Errors as a share of the largest value in the tensor. A bf16 result may also round the other way.
struct Tolerance {
  double fp32;
  double bf16;
};

// Describes the first value that is off, or the first write outside a tensor. Every tensor is
// compared, so a changed input shows too.
std::optional<std::string> find_difference(const Operands& got, const Operands& wanted,
                                           Tolerance tolerance);

}  // namespace triax::runtime
