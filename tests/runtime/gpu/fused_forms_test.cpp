// The forms of operations that only a GPU takes, and its ways round a missing cuBLASLt algorithm.
#include "runtime/backends/conformance.h"
#include "runtime/gpu/gpus.h"

namespace triax::testing {
namespace {

using namespace runtime;

class FusedForms : public Conformance {
 protected:
  void TearDown() override { unsetenv("TRIAX_EMULATED_FAULT"); }

  void check_products_with_residuals() {
    for (const ProductSize size : {ProductSize{11, 5, 0}, {1, 1, 1}, {7, 66, 33}, {48, 64, 40}}) {
      for (const int options : {1, 2, 3}) {
        check([&](Operands& make) {
          Matmul op = make_product(make, size, false, true);
          if ((options & 1) != 0) op.bias = make.random(1, size.n);
          if ((options & 2) != 0)
            op.residual = make.random(size.m, size.n + 8).slice_cols(0, size.n);
          op.out = make.blank(size.m, size.n);
          return op;
        });
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Types, FusedForms, ::testing::Values(DType::fp32, DType::bf16),
                         [](const auto& type) { return std::string(name_of(type.param)); });

TEST_P(FusedForms, ResidualInTheProduct) { check_products_with_residuals(); }

TEST_P(FusedForms, ProductsThatCublasLacks) {
  for (const char* fault : {"epilogue", "odd"}) {
    setenv("TRIAX_EMULATED_FAULT", fault, 1);
    check_products_with_residuals();
    check([](Operands& make) {
      Matmul op = make_product(make, {13, 21, 35}, true, false);
      op.out = make.random_fp32(13, 21);
      op.accumulate = true;
      return op;
    });
  }
}

TEST_P(FusedForms, BiasGradientInTheGeluGradient) {
  for (const MatrixSize size : {MatrixSize{0, 8}, {3, 7}, {131, 257}, {300, 264}}) {
    check([&](Operands& make) {
      const Tensor gradient = make.random(size.rows, size.cols);
      return ActivationBackward{make.random(size.rows, size.cols, 4), gradient, gradient,
                                make.blank_fp32(1, size.cols)};
    });
  }
}

TEST_P(FusedForms, LossInOneKernel) {
  for (const MatrixSize size : {MatrixSize{0, 8}, {6, 7}, {5, 9001}}) {
    check([&](Operands& make) { return make_fused_loss(make, size); });
    check([&](Operands& make) {
      const Tensor logits = make.random(size.rows, size.cols, 30);
      return make_statistics(make, logits, {3, size.cols - 1}, make.blank_fp32(size.rows, 3));
    });
  }
  check_poison(0, [](Operands& make) { return make_fused_loss(make, {3, 64}); });
}

// Rows of whole packs take the readers with several loads in flight.
TEST_P(FusedForms, WholePacks) {
  const MatrixSize size{75, 200};
  const auto matrix = [&](Operands& make) { return make.random(size.rows, size.cols, 3); };
  check([&](Operands& make) { return Activation{matrix(make), matrix(make)}; });
  check([&](Operands& make) { return make_backward(make, make_gated(make, size)); });
  check([&](Operands& make) {
    return AddBranch{
        matrix(make), make.random(1, size.cols), matrix(make), matrix(make), {0.3F, 7, 9}};
  });
  check([&](Operands& make) {
    NormBackward op = make_backward(make, make_norm(make, size.rows, size.cols));
    op.d_in = op.d_residual = matrix(make);
    return op;
  });
}

}  // namespace
}  // namespace triax::testing
