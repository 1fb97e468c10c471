// Holds back ends to the reference. Each program that links the suite says which.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "runtime/doctor/operands.h"
#include "runtime/doctor/samples.h"
#include "support/support.h"

namespace triax::testing {

using MakeOperation = std::function<runtime::Operation(runtime::Operands&)>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

// As shares of the largest value in the tensor.
constexpr double fp32_tolerance = 4e-6;
// Attention in bf16 rounds its weights, and its gradient starts from a rounded output.
constexpr double bf16_attention_tolerance = 0x1p-7;
// int16 keeps a value to half of its scale, which is at most 2^-10 of its block's root mean square
// where there is no outlier. Both operands err, and a result's errors average out at least
// fourfold. CpuProducts.Int16StaysWithinItsRoundingOfEveryElement has the strict bound.
constexpr double int16_tolerance = 0x1p-12;

// What may change the bits of a result. Each includes those before it.
enum class BitsDependOn { shapes, addresses };

struct Target {
  std::string name;
  std::shared_ptr<runtime::Device> device;
  BitsDependOn bits;
  bool multiplies_in_int16 = false;  // if the operands are bf16

  void run(const runtime::Operation& operation, runtime::Operands& operands,
           int threads = 1) const {
    const std::unique_ptr<runtime::Stream> stream = device->open_stream(threads);
    if (device->own_memory()) return runtime::run_mirrored(operation, operands, *device, *stream);
    stream->run(operation);
  }
};

// Empty if what they need is missing.
std::vector<Target> all_targets();

inline bool has_equal_bits(const Tensor& a, const Tensor& b) {
  for (int64_t row = 0; row < a.rows; ++row) {
    const Tensor line = a.slice_rows(row, 1);
    if (std::memcmp(line.data, b.slice_rows(row, 1).data, line.bytes()) != 0) return false;
  }
  return true;
}

// The suite's parameter is the type of the operands.
class Conformance : public ::testing::TestWithParam<DType> {
 protected:
  void SetUp() override {
    if (all_targets().empty()) GTEST_SKIP() << "needs its back end";
  }

  void check(const MakeOperation& make, double bf16_tolerance = fp32_tolerance) {
    runtime::Operands wanted(GetParam());
    const runtime::Operation operation = make(wanted);
    runtime::run_on_reference(operation);
    for (const Target& target : all_targets()) {
      SCOPED_TRACE(target.name);
      const runtime::Tolerance tolerance = tolerance_of(target, operation, bf16_tolerance);
      const auto expect_close = [&](const runtime::Operands& got) {
        EXPECT_EQ(runtime::find_difference(got, wanted, tolerance), std::nullopt);
      };
      const runtime::Operands first = run(target, 1, {}, make);
      expect_close(first);
      if (target.bits == BitsDependOn::shapes) {
        expect_all_equal(run(target, 3, {.gap = 5, .shift = 3}, make), first);
      } else {
        expect_all_equal(run(target, 1, {}, make), first);
        expect_close(run(target, 1, {.gap = 5, .shift = 3}, make));
      }
      if (HasFailure()) return;
    }
  }

  // With `poison` in the given tensor, counted in the order of making, wherever the reference has a
  // value that is not finite, so has every target. The reference must have one in an output.
  void check_poison(size_t entry, const MakeOperation& make) {
    for (const float poison : {not_a_number, std::numeric_limits<float>::infinity()}) {
      const MakeOperation poisoned = [&](runtime::Operands& operands) {
        const runtime::Operation operation = make(operands);
        const Tensor victim = operands.entries()[entry].view;
        runtime::set_value(victim, victim.rows / 2, victim.cols - 1, poison);
        return operation;
      };
      runtime::Operands wanted(GetParam());
      runtime::run_on_reference(poisoned(wanted));
      runtime::Operands before(GetParam());
      poisoned(before);
      EXPECT_TRUE(has_poisoned_output(before, wanted)) << poison << " in tensor " << entry;
      for (const Target& target : all_targets()) {
        SCOPED_TRACE(fmt::format("{} in tensor {} on {}", poison, entry, target.name));
        expect_poison_shows(run(target, 1, {}, poisoned), wanted);
      }
    }
  }

 private:
  static runtime::Tolerance tolerance_of(const Target& target, const runtime::Operation& operation,
                                         double bf16_tolerance) {
    const bool has_products = std::holds_alternative<runtime::Matmul>(operation) ||
                              std::holds_alternative<runtime::GroupedMatmul>(operation) ||
                              std::holds_alternative<runtime::Attention>(operation);
    if (has_products && target.multiplies_in_int16 && GetParam() == DType::bf16) {
      return {int16_tolerance, std::max(int16_tolerance, bf16_tolerance)};
    }
    return {fp32_tolerance, bf16_tolerance};
  }

  static runtime::Operands run(const Target& target, int threads, runtime::Placement placement,
                               const MakeOperation& make) {
    runtime::Operands operands(GetParam(), placement);
    target.run(make(operands), operands, threads);
    for (const runtime::Operands::Entry& entry : operands.entries()) {
      EXPECT_TRUE(entry.has_untouched_margins());
    }
    return operands;
  }

  static void expect_all_equal(const runtime::Operands& got, const runtime::Operands& wanted) {
    for (size_t i = 0; i < got.entries().size(); ++i) {
      EXPECT_TRUE(has_equal_bits(got.entries()[i].view, wanted.entries()[i].view))
          << "tensor " << i;
    }
  }

  // An output is a tensor that the operation has changed, which rules out the poisoned input
  // itself.
  static bool has_poisoned_output(const runtime::Operands& before, const runtime::Operands& after) {
    for (size_t i = 0; i < after.entries().size(); ++i) {
      const Tensor tensor = after.entries()[i].view;
      if (has_equal_bits(before.entries()[i].view, tensor)) continue;
      for (int64_t at = 0; at < tensor.size(); ++at) {
        if (!std::isfinite(runtime::value_at(tensor, at / tensor.cols, at % tensor.cols)))
          return true;
      }
    }
    return false;
  }

  static void expect_poison_shows(const runtime::Operands& got, const runtime::Operands& wanted) {
    for (size_t i = 0; i < got.entries().size(); ++i) {
      const Tensor tensor = got.entries()[i].view;
      for (int64_t at = 0; at < tensor.size(); ++at) {
        const int64_t row = at / tensor.cols;
        const int64_t col = at % tensor.cols;
        if (std::isfinite(runtime::value_at(wanted.entries()[i].view, row, col))) continue;
        ASSERT_FALSE(std::isfinite(runtime::value_at(tensor, row, col)))
            << "tensor " << i << " at " << at;
      }
    }
  }
};

}  // namespace triax::testing
