// What the CPU back end's products promise: their rounding in int16, and the same bits for a row in
// any batch.
#include "base/arithmetic.h"
#include "conformance.h"
#include "cpu_paths.h"

namespace triax::testing {
namespace {

using namespace runtime;

void multiply_on(const std::string& path, const Matmul& op, int threads = 2) {
  make_cpu_device(path)->open_stream(threads)->run(op);
}

std::vector<std::string> paths_where(const std::function<bool(const std::string&)>& is_wanted) {
  std::vector<std::string> paths = cpu_instruction_sets();
  std::erase_if(paths, [&](const std::string& path) { return !is_wanted(path); });
  return paths;
}

bool takes_int8(const std::string& path) { return make_cpu_device(path)->takes_int8(); }

// a · bᵀ with a bias, and with b in int8 for that precision.
Matmul linear_layer(Operands& make, ProductSize size, DType precision) {
  Matmul op = make_product(make, size, false, true);
  op.bias = make.random(1, size.n);
  op.out = make.blank_fp32(size.m, size.n);
  if (precision != DType::int8) return op;
  op.b = make.blank(DType::int8, size.n, size.k);
  for (int64_t i = 0; i < op.b.size(); ++i) {
    set_value(op.b, i / size.k, i % size.k, static_cast<float>(mix32(i) % 255) - 127);
  }
  op.b_scales = make.random_fp32(size.n, ceil_div(size.k, scaled_depth), 0.01F);
  return op;
}

// Each row gets one of the kinds of values that strain a scale.
void strain_rows(const Tensor& matrix, float huge) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t col = 0; col < matrix.cols; ++col) {
      const float value = value_at(matrix, row, col);
      const float outlier = col % 300 == 7 ? 3000 : value;
      const float kinds[] = {value, 0, outlier, value * huge, value / huge, 1.99F, -1.4F, 0.7F};
      set_value(matrix, row, col, kinds[row % 8]);
    }
  }
}

// Half of the largest scale that the run of `count` values from `first` may get.
double rounding_of(const Tensor& matrix, int64_t row, int64_t first, int64_t count) {
  double largest = 0;
  double squares = 0;
  for (int64_t col = first; col < first + count; ++col) {
    const double value = value_at(matrix, row, col);
    largest = std::max(largest, std::abs(value));
    squares += value * value;
  }
  const bool squares_fit = largest > 0x1p-50 && squares < 1e38;
  return std::max(largest / 16'384,
                  (squares_fit ? 1.01 * std::sqrt(squares) : 16 * largest) / 46'000);
}

void expect_within_rounding(const Matmul& op, int64_t row, int64_t col) {
  double exact = 0;
  double allowed = 0;
  for (int64_t first = 0; first < op.a.cols; first += scaled_depth) {
    const int64_t count = std::min(scaled_depth, op.a.cols - first);
    const double of_a = rounding_of(op.a, row, first, count);
    const double of_b = rounding_of(op.b, col, first, count);
    for (int64_t k = first; k < first + count; ++k) {
      const double a = value_at(op.a, row, k);
      const double b = value_at(op.b, col, k);
      exact += a * b;
      allowed += std::abs(a) * of_b + std::abs(b) * of_a + of_a * of_b + 1e-6 * std::abs(a * b);
    }
  }
  ASSERT_NEAR(value_at(op.out, row, col), exact, allowed) << row << ", " << col;
}

TEST(CpuProducts, Int16StaysWithinItsRoundingOfEveryElement) {
  for (const std::string& path : paths_where(uses_int16)) {
    for (const ProductSize size : {ProductSize{8, 16, 256}, {9, 35, 608}, {35, 19, 1301}}) {
      Operands make(DType::bf16);
      Matmul op = make_product(make, size, false, true);
      op.out = make.blank_fp32(size.m, size.n);
      strain_rows(op.a, 1e25F);
      strain_rows(op.b, 1e5F);
      multiply_on(path, op);
      for (int64_t i = 0; i < op.out.size() && !HasFailure(); ++i) {
        expect_within_rounding(op, i / size.n, i % size.n);
      }
    }
  }
}

TEST(CpuProducts, Int16AddsFarLessErrorThanRoundingToBf16Did) {
  const auto product_of = [](DType dtype, const std::function<void(const Matmul&)>& run) {
    Operands make(dtype);
    Matmul op = make_product(make, {40, 48, 768}, true, false);
    std::vector<float> out(40 * 48);
    op.out = Tensor::dense(out.data(), DType::fp32, 40, 48);
    run(op);
    return out;
  };
  const std::vector<float> rounded = product_of(DType::bf16, run_on_reference);
  const auto distance = [&](const std::vector<float>& other) {
    double squares = 0;
    for (size_t i = 0; i < other.size(); ++i) squares += std::pow(other[i] - rounded[i], 2);
    return std::sqrt(squares);
  };
  const double of_bf16 = distance(product_of(DType::fp32, run_on_reference));
  for (const std::string& path : paths_where(uses_int16)) {
    EXPECT_LT(distance(product_of(DType::bf16, [&](const Matmul& op) { multiply_on(path, op); })),
              of_bf16 / 10);
  }
}

bool multiplies_in_int8(const std::string& path) {
  return make_cpu_device(path)->multiplies_in_int8();
}

// After the transform, no value of a run exceeds the run's L2 norm, and it is rounded to 1/127 of
// the largest. The transform keeps norms, so Cauchy-Schwarz bounds the error of a run's dot
// product.
void expect_within_int8_rounding(const Matmul& op, const Tensor& exact, int64_t row, int64_t col) {
  double allowed = 0;
  for (int64_t first = 0; first < op.depth(); first += scaled_depth) {
    double squares[2] = {};
    for (int64_t k = first; k < std::min(op.depth(), first + scaled_depth); ++k) {
      squares[0] += std::pow(op.transpose_a ? value_at(op.a, k, row) : value_at(op.a, row, k), 2);
      squares[1] += std::pow(op.transpose_b ? value_at(op.b, col, k) : value_at(op.b, k, col), 2);
    }
    const double share = std::sqrt(scaled_depth) / 254;
    allowed += (2 * share + share * share) * std::sqrt(squares[0] * squares[1]);
  }
  ASSERT_NEAR(value_at(op.out, row, col), value_at(exact, row, col), allowed) << row << ", " << col;
}

TEST(CpuProducts, Int8StaysWithinItsRoundingOnAnyThreads) {
  for (const std::string& path : paths_where(multiplies_in_int8)) {
    for (int variant = 0; variant < 12; ++variant) {
      const ProductSize size =
          std::array<ProductSize, 3>{{{3, 35, 16}, {67, 49, 592}, {35, 90, 1312}}}[variant / 4];
      Operands make(DType::bf16);
      Matmul op = make_product(make, size, variant % 2 == 1, variant % 4 >= 2);
      if (!op.transpose_a) strain_rows(op.a, 1e25F);
      const Tensor exact = op.out = make.blank_fp32(size.m, size.n);
      run_on_reference(op);
      op.in_int8 = true;
      const Tensor alone = op.out = make.blank_fp32(size.m, size.n);
      multiply_on(path, op, 1);
      op.out = make.blank_fp32(size.m, size.n);
      multiply_on(path, op, 3);
      EXPECT_TRUE(has_equal_bits(op.out, alone));
      double squares[2] = {};
      for (int64_t i = 0; i < op.out.size() && !HasFailure(); ++i) {
        expect_within_int8_rounding(op, exact, i / size.n, i % size.n);
        const double wanted = value_at(exact, i / size.n, i % size.n);
        squares[0] += std::pow(value_at(op.out, i / size.n, i % size.n) - wanted, 2);
        squares[1] += wanted * wanted;
      }
      // A step is about 3/127 of a deviation, and rounding both operands adds step / √6.
      EXPECT_NEAR(std::sqrt(squares[0] / squares[1]), 0.009, 0.006) << path << ", " << variant;
    }
  }
}

TEST(CpuProducts, WhatIsNotFiniteSpoilsItsOwnRowOrColumnAlone) {
  for (const std::string& path : cpu_instruction_sets()) {
    for (const auto& [rows, in_int8] : {std::pair(3, false), {40, false}, {40, true}}) {
      for (const float poison : {not_a_number, -std::numeric_limits<float>::infinity()}) {
        Operands make(DType::bf16);
        Matmul op = linear_layer(make, {rows, 32, 320}, DType::bf16);
        op.in_int8 = in_int8;
        set_value(op.a, 1, 300, poison);
        set_value(op.b, 17, 5, poison);
        multiply_on(path, op);
        for (int64_t i = 0; i < op.out.size(); ++i) {
          ASSERT_EQ(std::isfinite(value_at(op.out, i / 32, i % 32)), i / 32 != 1 && i % 32 != 17);
        }
      }
    }
  }
}

TEST(CpuProducts, Int8WeightsAgreeWithTheReference) {
  for (const std::string& path : paths_where(takes_int8)) {
    for (const ProductSize size :
         {ProductSize{1, 48, 576}, {2, 37, 64}, {7, 70, 288}, {16, 16, 33}, {45, 131, 1301}}) {
      const auto run_both = [&](Operands& make, const std::function<void(const Operation&)>& run) {
        const Matmul op = linear_layer(make, size, DType::int8);
        run(op);
        run(Embedding{.ids = make.integers(20, std::identity()),
                      .table = op.b,
                      .out = make.blank(20, size.k),
                      .first_id = 2,
                      .table_scales = op.b_scales,
                      .table_columns = make.random_fp32(2, size.k)});
      };
      Operands wanted(DType::bf16);
      Operands got(DType::bf16, {.gap = 5, .shift = 3});
      run_both(wanted, run_on_reference);
      run_both(got, [&](const Operation& op) { make_cpu_device(path)->open_stream(2)->run(op); });
      EXPECT_EQ(find_difference(got, wanted, {int16_tolerance, 0}), std::nullopt) << path;
    }
  }
}

void expect_rows_alike_in_any_batch(const std::string& path, ProductSize size, DType precision) {
  SCOPED_TRACE(fmt::format("{} in {}, depth {}", path, name_of(precision), size.k));
  Operands make(precision == DType::fp32 ? DType::fp32 : DType::bf16);
  const Matmul whole = linear_layer(make, size, precision);
  strain_rows(whole.a.slice_rows(0, 8), 1e20F);
  if (precision != DType::int8) strain_rows(whole.b.slice_rows(0, 8), 1e5F);
  multiply_on(path, whole, 1);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 32, 33}) {
    Matmul part = whole;
    part.a = whole.a.slice_rows(rows % 7, rows);
    part.out = make.blank_fp32(rows, size.n);
    multiply_on(path, part, 3);
    EXPECT_TRUE(has_equal_bits(part.out, whole.out.slice_rows(rows % 7, rows))) << rows << " rows";
  }
}

TEST(CpuProducts, ARowHasTheSameBitsInAnyBatch) {
  for (const std::string& path : cpu_instruction_sets()) {
    for (const ProductSize size : {ProductSize{50, 147, 800}, {40, 64, 1120}, {41, 37, 53}}) {
      expect_rows_alike_in_any_batch(path, size, DType::fp32);
      expect_rows_alike_in_any_batch(path, size, DType::bf16);
      if (takes_int8(path)) expect_rows_alike_in_any_batch(path, size, DType::int8);
    }
  }
}

}  // namespace
}  // namespace triax::testing
