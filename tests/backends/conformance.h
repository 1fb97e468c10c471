// Holds every path of the CPU back end that this processor can run to the reference back end.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "backends/cpu/cpu.h"
#include "base/arithmetic.h"
#include "operands.h"
#include "support/support.h"

namespace triax::testing {

using MakeOperation = std::function<Operation(Operands&)>;

// Errors as a share of the largest value in the tensor. A bf16 result may also round the other way.
constexpr double fp32_tolerance = 4e-6;
constexpr double bf16_step = 0x1p-7;
// Attention in bf16 rounds its weights, and its gradient starts from a rounded output.
constexpr double bf16_attention_tolerance = 0x1p-7;

inline double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t col = 0; col < tensor.cols; ++col) {
      const double size = std::abs(value_at(tensor, row, col));
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
  }
  return largest;
}

inline void expect_close(const Tensor& got, const Tensor& wanted, double bf16_tolerance) {
  const bool is_bf16 = got.dtype == DType::bf16;
  const double allowed = (is_bf16 ? bf16_tolerance : fp32_tolerance) * largest_finite(wanted);
  for (int64_t row = 0; row < got.rows; ++row) {
    for (int64_t col = 0; col < got.cols; ++col) {
      const double a = value_at(got, row, col);
      const double b = value_at(wanted, row, col);
      if (std::isnan(b) ? std::isnan(a) : a == b) continue;
      if (std::isfinite(b) && std::abs(a - b) <= allowed + (is_bf16 ? bf16_step * std::abs(b) : 0))
        continue;
      FAIL() << fmt::format("[{}, {}] of [{}, {}] is {}, not {}", row, col, got.rows, got.cols, a,
                            b);
    }
  }
}

inline bool has_equal_bits(const Tensor& a, const Tensor& b) {
  for (int64_t row = 0; row < a.rows; ++row) {
    const Tensor line = a.slice_rows(row, 1);
    if (std::memcmp(line.data, b.slice_rows(row, 1).data, line.bytes()) != 0) return false;
  }
  return true;
}

inline bool has_untouched_margins(const Operands::Entry& entry) {
  const auto is_blank = [](const std::byte* from, const std::byte* to) {
    return std::all_of(from, to, [](std::byte byte) { return byte == std::byte{0xff}; });
  };
  const std::byte* from = entry.bytes.data();
  for (int64_t row = 0; row < entry.view.rows; ++row) {
    const Tensor line = entry.view.slice_rows(row, 1);
    if (!is_blank(from, line.data)) return false;
    from = line.data + line.bytes();
  }
  return is_blank(from, entry.bytes.data() + entry.bytes.size());
}

inline std::vector<CpuPath> all_paths() {
  std::vector<CpuPath> paths;
  for (const std::string& name : cpu_instruction_sets()) {
    if (name == cpu_instruction_sets().front() || name == "avx512_bf16") {
      paths.push_back({name, true});
    }
    paths.push_back({name, false});
  }
  return paths;
}

// The suite's parameter is the type of the operands.
class Conformance : public ::testing::TestWithParam<DType> {
 protected:
  // Compares every tensor, so that a changed input shows too.
  void check(const MakeOperation& make, double bf16_tolerance = fp32_tolerance) {
    Operands wanted(GetParam());
    run_on_reference(make(wanted));
    for (const CpuPath& path : all_paths()) {
      SCOPED_TRACE(path.instruction_set + (path.uses_onednn ? " with oneDNN" : ""));
      const Operands first = run(path, 1, {}, make);
      expect_all_close(first, wanted, bf16_tolerance);
      if (path.uses_onednn) {
        // Its bits depend on the thread count and the strides.
        const Operands threaded = run(path, 2, {}, make);
        expect_all_close(threaded, wanted, bf16_tolerance);
        expect_all_equal(run(path, 2, {.shift = 3}, make), threaded);
        expect_all_close(run(path, 3, {.gap = 5}, make), wanted, bf16_tolerance);
      } else {
        expect_all_equal(run(path, 3, {.gap = 5, .shift = 3}, make), first);
      }
      if (HasFailure()) return;
    }
  }

  // With `poison` in the given tensor, counted in the order of making, wherever the reference has a
  // value that is not finite, so has every path.
  void check_poison(size_t entry, const MakeOperation& make) {
    for (const float poison : {not_a_number, std::numeric_limits<float>::infinity()}) {
      const MakeOperation poisoned = [&](Operands& operands) {
        const Operation operation = make(operands);
        const Tensor victim = operands.entries()[entry].view;
        set_value(victim, victim.rows / 2, victim.cols - 1, poison);
        return operation;
      };
      Operands wanted(GetParam());
      run_on_reference(poisoned(wanted));
      for (const CpuPath& path : all_paths()) {
        SCOPED_TRACE(fmt::format("{} in tensor {} on {}", poison, entry, path.instruction_set));
        expect_poison_shows(run(path, 1, {}, poisoned), wanted);
      }
    }
  }

 private:
  static Operands run(const CpuPath& path, int threads, Placement placement,
                      const MakeOperation& make) {
    Operands operands(GetParam(), placement);
    make_cpu_device(path)->open_stream(threads)->run(make(operands));
    for (const Operands::Entry& entry : operands.entries())
      EXPECT_TRUE(has_untouched_margins(entry));
    return operands;
  }

  static void expect_all_close(const Operands& got, const Operands& wanted, double bf16_tolerance) {
    for (size_t i = 0; i < got.entries().size(); ++i) {
      SCOPED_TRACE(fmt::format("tensor {}", i));
      expect_close(got.entries()[i].view, wanted.entries()[i].view, bf16_tolerance);
    }
  }

  static void expect_all_equal(const Operands& got, const Operands& wanted) {
    for (size_t i = 0; i < got.entries().size(); ++i) {
      EXPECT_TRUE(has_equal_bits(got.entries()[i].view, wanted.entries()[i].view))
          << "tensor " << i;
    }
  }

  static void expect_poison_shows(const Operands& got, const Operands& wanted) {
    for (size_t i = 0; i < got.entries().size(); ++i) {
      const Tensor tensor = got.entries()[i].view;
      for (int64_t at = 0; at < tensor.size(); ++at) {
        const int64_t row = at / tensor.cols;
        const int64_t col = at % tensor.cols;
        if (std::isfinite(value_at(wanted.entries()[i].view, row, col))) continue;
        ASSERT_FALSE(std::isfinite(value_at(tensor, row, col))) << "tensor " << i << " at " << at;
      }
    }
  }
};

}  // namespace triax::testing
