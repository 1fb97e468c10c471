// Operations at the sizes of real runs, against the CPU back end, since the reference would take
// hours. The emulator gets the same cases with fewer rows.
#include <cmath>

#include "base/machine.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/doctor/samples.h"
#include "runtime/gpu/gpus.h"

namespace triax::testing {
namespace {

using namespace runtime;

constexpr Tolerance usual_tolerance{1e-3, 1e-3};
constexpr Tolerance attention_tolerance{1e-3, 0x1p-6};

// Later rows of attention have far smaller values than the first, so each block has its own bound.
void expect_each_block_close(const Tensor& got, const Tensor& wanted) {
  for (int64_t first = 0; first < got.rows; first += 128) {
    double error = 0;
    double size = 0;
    for (int64_t row = first; row < std::min(got.rows, first + 128); ++row) {
      for (int64_t col = 0; col < got.cols; ++col) {
        error += std::pow(value_at(got, row, col) - value_at(wanted, row, col), 2);
        size += std::pow(value_at(wanted, row, col), 2);
      }
    }
    ASSERT_LE(std::sqrt(error), 0.05 * std::sqrt(size)) << "from row " << first;
  }
}

class RealSizes : public ::testing::Test {
 protected:
  void SetUp() override {
    if (lacks_gpu()) GTEST_SKIP() << "needs CUDA";
    gpu_ = first_gpu();
    stream_ = gpu_->open_stream(1);
  }

  static int64_t rows(int64_t count) { return is_emulated() ? count / 64 : count; }

  void check(const std::function<Operation(Operands&)>& make,
             Tolerance tolerance = usual_tolerance) {
    Operands wanted(DType::bf16);
    const Operation operation = make(wanted);
    is_fused(operation) ? run_on_reference(operation) : cpu_->run(operation);
    Operands got(DType::bf16);
    run_mirrored(make(got), got, *gpu_, *stream_);
    EXPECT_EQ(find_difference(got, wanted, tolerance), std::nullopt);
    if (tolerance.bf16 != attention_tolerance.bf16) return;
    for (size_t i = 0; i < got.entries().size(); ++i) {
      expect_each_block_close(got.entries()[i].view, wanted.entries()[i].view);
    }
  }

  void check_attention(const AttentionSizes& sizes, const std::vector<int64_t>& documents = {}) {
    const auto forward = [&](Operands& make) {
      Attention op = make_attention(make, sizes);
      if (!documents.empty()) mask_documents(make, documents, op);
      return op;
    };
    check(forward, attention_tolerance);
    check(
        [&](Operands& make) {
          const Attention op = forward(make);
          cpu_->run(op);
          return make_backward(make, op);
        },
        attention_tolerance);
  }

  void expect_no_slow_path() { EXPECT_THAT(stream_->take_notes(), ::testing::IsEmpty()); }

  std::shared_ptr<Device> gpu_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> cpu_ = make_cpu_device()->open_stream(usable_cores());
};

TEST_F(RealSizes, AttentionOfGpt2) {
  check_attention({4, rows(1024), rows(1024), 12, 12, 64});
  expect_no_slow_path();
}

TEST_F(RealSizes, AttentionOfLongSequencesWithGroupedHeads) {
  check_attention({1, rows(8192), rows(8192), 8, 1, 128});
  expect_no_slow_path();
}

TEST_F(RealSizes, AttentionWithinDocuments) {
  const int64_t length = rows(4096);
  check_attention({2, length, length, 8, 2, 128});  // which leaves the workspace dirty
  check_attention({2, length, length, 8, 2, 128},
                  {0, 1, 38, length - 5, length, length + length / 3});
  if (gpu_->tuning().fuses_documents) expect_no_slow_path();
}

TEST_F(RealSizes, AttentionWithTheWidestHeads) {
  check_attention({2, rows(2048), rows(2048), 2, 1, gpu_->tuning().widest_head});
}

TEST_F(RealSizes, OutputLayerOfGpt2) {
  const int64_t tokens = rows(512);
  const int64_t hidden = is_emulated() ? 8 : 768;
  const int64_t padded = round_up(50257, gpu_->tuning().vocabulary_unit);
  check([&](Operands& make) { return make_fused_loss(make, {tokens, 50257}); });
  for (const int form : {0, 1, 2}) {
    const ProductSize size = std::array<ProductSize, 3>{
        {{tokens, padded, hidden}, {tokens, hidden, padded}, {padded, hidden, tokens}}}[form];
    check([&](Operands& make) {
      Matmul op = make_product(make, size, form == 2, form == 0);
      op.accumulate = form == 2;
      op.out = op.accumulate ? make.random_fp32(size.m, size.n) : make.blank(size.m, size.n);
      return op;
    });
  }
  expect_no_slow_path();
}

TEST_F(RealSizes, NormsAndActivations) {
  for (const int64_t hidden : {768, 4096, 20480}) {
    const int64_t tokens = rows(int64_t{8192} * 768 / hidden);
    check([&](Operands& make) { return make_norm(make, tokens, hidden); });
    check([&](Operands& make) { return make_backward(make, make_norm(make, tokens, hidden)); });
    check([&](Operands& make) {
      return ActivationBackward{make.random(tokens, hidden, 4), make.random(tokens, hidden),
                                make.blank(tokens, hidden), make.blank_fp32(1, hidden)};
    });
  }
}

}  // namespace
}  // namespace triax::testing
