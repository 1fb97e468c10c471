// Holds the reference back end to the mathematics: values worked out from the definitions, and
// finite differences for the gradients. Also the trace back end and the costs.
#include <functional>
#include <numbers>

#include "base/error.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/device/arena.h"
#include "runtime/device/cost.h"
#include "runtime/doctor/samples.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

Tensor matrix_of(Operands& make, int64_t rows, const std::vector<float>& values) {
  const Tensor tensor = make.blank(rows, static_cast<int64_t>(values.size()) / rows);
  std::copy(values.begin(), values.end(), tensor.row<float>(0));
  return tensor;
}

std::vector<float> values_of(const Tensor& dense) {
  return {dense.row<float>(0), dense.row<float>(0) + dense.size()};
}

void expect_values(const Tensor& dense, const std::vector<float>& wanted) {
  EXPECT_THAT(values_of(dense), Pointwise(FloatNear(1e-6F), wanted));
}

// `gradient` is the derivative with respect to `in` of the sum of `out` × `d_out`.
void expect_gradient(const std::function<void()>& forward, const Tensor& out, const Tensor& d_out,
                     const Tensor& in, const Tensor& gradient) {
  constexpr float step = 0x1p-7F;
  for (int64_t i = 0; i < in.size(); ++i) {
    float& x = in.row<float>(0)[i];
    const float original = x;
    double difference = 0;
    for (const float side : {1.0F, -1.0F}) {
      x = original + side * step;
      forward();
      for (int64_t j = 0; j < out.size(); ++j) {
        difference += double{side} * out.row<float>(0)[j] * d_out.row<float>(0)[j];
      }
    }
    x = original;
    ASSERT_NEAR(gradient.row<float>(0)[i], difference / (2 * step), 1e-4) << "element " << i;
  }
}

TEST(Reference, MultipliesAndAdds) {
  Operands make;
  const Tensor a = matrix_of(make, 2, {1, 2, 3, 4});
  const Tensor b = matrix_of(make, 2, {5, 6, 7, 8});
  const Tensor out = make.blank(2, 2);
  const Tensor bias = matrix_of(make, 1, {100, 200});
  run_on_reference(Matmul{a, b, out, bias});
  EXPECT_THAT(values_of(out), ElementsAre(119, 222, 143, 250));
  run_on_reference(Matmul{.a = a, .b = b, .out = out, .transpose_b = true});
  EXPECT_THAT(values_of(out), ElementsAre(17, 23, 39, 53));
  run_on_reference(Matmul{.a = a, .b = b, .out = out, .transpose_a = true, .accumulate = true});
  EXPECT_THAT(values_of(out), ElementsAre(17 + 26, 23 + 30, 39 + 38, 53 + 44));
  run_on_reference(SumRows{a, bias});
  EXPECT_THAT(values_of(bias), ElementsAre(104, 206));
  run_on_reference(AddBranch{a, bias, b, out});
  EXPECT_THAT(values_of(out), ElementsAre(110, 214, 114, 218));
  run_on_reference(SumOfSquares{a.flat(), out.flat().slice_cols(0, 1)});
  EXPECT_EQ(value_at(out, 0, 0), 30);
}

TEST(Reference, NormAndItsGradient) {
  Operands make;
  const Norm simple{matrix_of(make, 1, {1, 5}), matrix_of(make, 1, {10, 20}),
                    matrix_of(make, 1, {1, 2}), make.blank(1, 2),
                    make.blank(1, 2),           12};
  run_on_reference(simple);
  expect_values(simple.statistics, {3, 0.25});
  expect_values(simple.out, {-4, 12});

  const Norm norm = make_norm(make, 3, 7);
  const NormBackward back = make_backward(make, norm);
  run_on_reference(back);
  const auto forward = [&] { run_on_reference(norm); };
  expect_gradient(forward, norm.out, back.d_out, norm.in, back.d_in);
  expect_gradient(forward, norm.out, back.d_out, norm.gain, back.d_gain);
  expect_gradient(forward, norm.out, back.d_out, norm.bias, back.d_bias);
}

TEST(Reference, RmsNormAndItsGradient) {
  Operands make;
  const Norm simple{.in = matrix_of(make, 1, {1, 5}),
                    .gain = matrix_of(make, 1, {10, 20}),
                    .out = make.blank(1, 2),
                    .statistics = make.blank(1, 2),
                    .epsilon = 3};
  run_on_reference(simple);
  expect_values(simple.statistics, {0, 0.25});
  expect_values(simple.out, {2.5, 25});

  const Norm norm = make_rms_norm(make, 3, 7);
  const NormBackward back = make_backward(make, norm);
  run_on_reference(back);
  const auto forward = [&] { run_on_reference(norm); };
  expect_gradient(forward, norm.out, back.d_out, norm.in, back.d_in);
  expect_gradient(forward, norm.out, back.d_out, norm.gain, back.d_gain);
}

TEST(Reference, GatedUnitsAndTheirGradients) {
  Operands make;
  const float ln3 = std::log(3.0F);
  const Activation simple{matrix_of(make, 1, {-ln3, 0, ln3, 40}), make.blank(1, 4),
                          Nonlinearity::silu, matrix_of(make, 1, {4, 7, 4, 0.5})};
  run_on_reference(simple);
  expect_values(simple.out, {-ln3, 0, 3 * ln3, 20});

  for (const Nonlinearity function : all_nonlinearities) {
    const Activation op = make_gated(make, {2, 20}, function);
    const ActivationBackward back = make_backward(make, op);
    run_on_reference(back);
    const auto forward = [&] { run_on_reference(op); };
    expect_gradient(forward, op.out, back.d_out, op.in, back.d_in);
    expect_gradient(forward, op.out, back.d_out, op.up, back.d_up);
  }
}

TEST(Reference, RotaryAndItsGradient) {
  Operands make;
  const double turns[] = {std::numbers::pi / 2, std::numbers::pi};  // a quarter and a half
  const Rotary simple{matrix_of(make, 2, {1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8}),
                      make.integers(2, std::identity()), turns, 4};
  run_on_reference(simple);
  expect_values(simple.values, {1, 2, 3, 4, 5, 6, 7, 8, -3, -2, 1, -4, -7, -6, 5, -8});

  const std::vector<double> frequencies = frequencies_of(2);
  const Tensor in = make.random(4, 12);
  const Tensor d_out = make.random(4, 12);
  const Rotary op{make.blank(4, 12), make.integers(4, [](int64_t row) { return 37 * row; }),
                  frequencies, 6, 1.5F};
  const Rotary back{matrix_of(make, 4, values_of(d_out)), op.positions, frequencies, 6, 1.5F, true};
  run_on_reference(back);
  const auto forward = [&] {
    run_on_reference(Copy{in, op.values});
    run_on_reference(op);
  };
  expect_gradient(forward, op.values, d_out, in, back.values);
}

TEST(Reference, ArgMaxTakesTheFirstOfEquals) {
  Operands make;
  const ArgMax op{matrix_of(make, 3, {-3, -2, -1, 1, 5, 5, -INFINITY, -INFINITY, -INFINITY}),
                  make.blank(DType::int32, 1, 3)};
  run_on_reference(op);
  EXPECT_THAT(std::vector(op.out.row<int32_t>(0), op.out.row<int32_t>(0) + 3),
              ElementsAre(2, 1, 0));
}

TEST(Reference, GeluAndItsGradient) {
  Operands make;
  const Activation simple{matrix_of(make, 1, {-1, 0, 1, 20}), make.blank(1, 4)};
  run_on_reference(simple);
  expect_values(simple.out, {-0.158808F, 0, 0.841192F, 20});
  run_on_reference(Activation{simple.in, simple.out, Nonlinearity::gelu_erf});
  expect_values(simple.out, {-0.158655F, 0, 0.841345F, 20});

  const Activation gelu{make.random(2, 20, 4), make.blank(2, 20)};
  const ActivationBackward back{gelu.in, make.random(2, 20), make.blank(2, 20)};
  run_on_reference(back);
  expect_gradient([&] { run_on_reference(gelu); }, gelu.out, back.d_out, gelu.in, back.d_in);
}

TEST(Reference, AttentionWeighsTheVisibleKeys) {
  Operands make;
  const float ln3 = std::log(3.0F);
  const Attention op{.q = matrix_of(make, 2, {1, 1, 1, 1, 2, 0, 0, 0}),
                     .k = matrix_of(make, 2, {0, 0, 0, 0, ln3, 0, 0, 0}),
                     .v = matrix_of(make, 2, {4, 0, 0, 1, 0, 4, 0, 1}),
                     .out = make.blank(2, 4),
                     .log_sum = make.blank(1, 2),
                     .head_size = 4};
  run_on_reference(op);
  expect_values(op.out, {4, 0, 0, 1, 1, 3, 0, 1});
  expect_values(op.log_sum, {0, std::log(4.0F)});
}

TEST(Reference, AttentionGradient) {
  for (const bool bounded : {false, true}) {
    Operands make;
    Attention op = make_attention(make, {2, 4, 6, 4, 2, 3});
    if (bounded) {
      op.first_key = make.integers(8, [](int64_t row) { return row % 3; });
      op.last_key = make.integers(8, [](int64_t row) { return 2 + row / 3; });
      op.window = 3;
      op.cap = 2;
    }
    const auto forward = [&] { run_on_reference(op); };
    forward();
    const AttentionBackward back = make_backward(make, op);
    run_on_reference(back);
    expect_gradient(forward, op.out, back.d_out, op.q, back.d_q);
    expect_gradient(forward, op.out, back.d_out, op.k, back.d_k);
    expect_gradient(forward, op.out, back.d_out, op.v, back.d_v);
  }
}

TEST(Reference, EmbeddingAndItsGradient) {
  Operands make;
  const Embedding op{make.integers(4, [](int64_t i) { return 4 + i % 3; }),
                     matrix_of(make, 2, {1, 2, 3, 4}), make.blank(4, 2), 4};
  run_on_reference(op);
  EXPECT_THAT(values_of(op.out), ElementsAre(1, 2, 3, 4, 0, 0, 1, 2));
  const EmbeddingBackward back{op.ids, make.random(4, 2), matrix_of(make, 2, {0, 0, 0, 0}), 4};
  run_on_reference(back);
  expect_gradient([&] { run_on_reference(op); }, op.out, back.d_out, op.table, back.d_table);
}

TEST(Reference, LossAcrossShardsAndItsGradient) {
  Operands make;
  const Tensor logits = make.random(3, 5, 3);
  const Tensor d_logits = make.blank(3, 5);
  const Tensor targets = make.integers(3, [](int64_t row) { return row == 1 ? -1 : 2 * row; });
  const Tensor statistics = make.blank(6, 3);
  const Tensor losses = make.blank(1, 3);
  const auto forward = [&] {
    run_on_reference(
        LossStatistics{logits.slice_cols(0, 2), targets, statistics.slice_rows(0, 3), 0});
    run_on_reference(
        LossStatistics{logits.slice_cols(2, 3), targets, statistics.slice_rows(3, 3), 2});
    run_on_reference(Loss{logits.slice_cols(0, 2), targets, statistics, losses,
                          d_logits.slice_cols(0, 2), 0, 0.5});
    run_on_reference(Loss{logits.slice_cols(2, 3), targets, statistics, losses,
                          d_logits.slice_cols(2, 3), 2, 0.5});
  };
  forward();
  expect_gradient(forward, losses, matrix_of(make, 1, {0.5, 0.5, 0.5}), logits,
                  matrix_of(make, 3, values_of(d_logits)));
  run_on_reference(Zero{logits});
  forward();
  expect_values(losses, {std::log(5.0F), 0, std::log(5.0F)});
}

// Under a constant gradient, the bias corrections make every step as long as the learning rate.
TEST(Reference, AdamWDecaysThenSteps) {
  Operands make;
  AdamW op{.gradient = matrix_of(make, 1, {6, -2}),
           .master = matrix_of(make, 1, {1, 1}),
           .moment1 = matrix_of(make, 1, {0, 0}),
           .moment2 = matrix_of(make, 1, {0, 0}),
           .gradient_scale = 0.5,
           .lr = 0.1,
           .weight_decay = 2};
  run_on_reference(op);
  expect_values(op.moment1, {0.3F, -0.1F});
  expect_values(op.moment2, {0.45F, 0.05F});
  expect_values(op.master, {0.7F, 0.9F});
  op.step = 2;
  run_on_reference(op);
  expect_values(op.master, {0.46F, 0.82F});
}

TEST(Trace, CountsMemoryAndArithmeticAtAnyScale) {
  TraceDevice device;
  const Memory unbounded = device.allocate(Arena::unbounded);
  const Memory first = device.allocate(1);
  const Memory second = device.allocate(int64_t{1} << 45);
  EXPECT_EQ(device.allocate(1).get() - second.get(), int64_t{1} << 45);
  EXPECT_GE(first.get() - unbounded.get(), Arena::unbounded);
  EXPECT_EQ(second.get() - first.get(), 256);

  const Tensor square = Tensor::dense(second.get(), DType::bf16, 1 << 20, 1 << 20);
  const std::unique_ptr<Stream> stream = device.open_stream(1);
  stream->run(Matmul{square, square, square});
  EXPECT_EQ(cost_of(Matmul{square, square, square}).flops, 0x1p61);
  EXPECT_EQ(cost_of(Matmul{square, square, square}).bytes, 6 * 0x1p40);
  float downloaded = 1;
  stream->download(Tensor::dense(first.get(), DType::fp32, 1, 1), &downloaded);
  EXPECT_EQ(downloaded, 0);
}

TEST(Trace, RefusesWrongShapes) {
  Operands make;
  TraceDevice device;
  const Matmul op{make.blank(2, 3), make.blank(4, 5), make.blank(2, 5)};
  EXPECT_THAT([&] { device.open_stream(1)->run(op); },
              ::testing::ThrowsMessage<Error>(HasSubstr("b is fp32 [4, 5], expected fp32 [3, 5]")));
}

TEST(Cost, CountsOnlyTheCausalHalfOfAttention) {
  Operands make;
  Attention op = make_attention(make, {2, 10, 10, 4, 2, 8});
  const double per_pair = 2 * 4 * 2 * 2 * 8;  // sequences, heads, products, FLOPs, head size
  EXPECT_EQ(cost_of(op).flops, per_pair * 55);
  EXPECT_EQ(cost_of(make_backward(make, op)).flops, 2 * per_pair * 55);
  op.window = 4;
  EXPECT_DOUBLE_EQ(cost_of(op).flops, per_pair * (1 + 2 + 3 + 7 * 4));
  op.window = 0;
  op.last_key = make.integers(20, [](int64_t) { return 9; });
  EXPECT_EQ(cost_of(op).flops, per_pair * 100);
}

}  // namespace
}  // namespace triax::testing
