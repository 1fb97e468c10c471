// Every operation of a back end against the reference, in both types.
#include "conformance.h"

#include <numeric>

namespace triax::testing {
namespace {

using namespace runtime;

INSTANTIATE_TEST_SUITE_P(Types, Conformance, ::testing::Values(DType::fp32, DType::bf16),
                         [](const auto& type) { return std::string(name_of(type.param)); });

using Size = MatrixSize;

// The last two are large enough for threads, which share out the rows or the columns.
constexpr Size matrix_sizes[] = {{0, 8}, {1, 1}, {3, 7}, {5, 48}, {131, 257}, {2, 16411}};

TEST_P(Conformance, ZeroCopyAndSum) {
  for (const Size size : matrix_sizes) {
    const int64_t rows = size.rows;
    const int64_t cols = size.cols;
    check([&](Operands& make) { return Zero{make.blank(rows, cols)}; });
    check(
        [&](Operands& make) { return Copy{make.random(rows, cols), make.blank_fp32(rows, cols)}; });
    check(
        [&](Operands& make) { return Copy{make.random_fp32(rows, cols), make.blank(rows, cols)}; });
    check([&](Operands& make) {
      return SumRows{make.random(rows, cols), make.random_fp32(1, cols)};
    });
    std::vector<Tensor> terms;
    check([&](Operands& make) {
      terms = {make.random(rows, cols), make.random(rows, cols), make.random(rows, cols)};
      return Sum{terms, terms[1]};
    });
  }
  check([](Operands& make) {
    return Copy{make.integers(9, std::identity()), make.blank(DType::int32, 1, 9)};
  });
  check([](Operands& make) { return SumRows{make.random(2500, 19), make.random_fp32(1, 19)}; });
}

TEST_P(Conformance, GroupedMatmul) {
  using enum ProductPass;
  for (const std::vector<int64_t>& starts :
       {std::vector<int64_t>{0, 0}, {0, 1, 1, 4}, {0, 0, 70, 70}, {0, 9, 50, 63, 100, 101, 140}}) {
    for (const ProductPass pass : {forward, input_gradient, weight_gradient}) {
      check([&](Operands& make) { return make_grouped(make, starts, {83, 70}, pass); });
    }
  }
}

TEST_P(Conformance, RoutingAndMixing) {
  for (const Size size : {Size{0, 8}, {1, 3}, {37, 7}, {300, 128}}) {
    for (const int64_t picks : {1, 3}) {
      for (const bool normalises : {false, true}) {
        const auto route = [&](Operands& make) {
          return make_route(make, size, picks, normalises);
        };
        check(route);
        check([&](Operands& make) { return make_backward(make, route(make)); });
      }
      check([&](Operands& make) { return make_mix(make, size, picks); });
      check([&](Operands& make) { return make_backward(make, make_mix(make, size, picks)); });
    }
  }
  check([](Operands& make) {
    MixRows op = make_mix(make, {5, 41}, 2);
    op.weights = {};
    return op;
  });
  check_poison(0, [](Operands& make) { return make_route(make, {5, 7}, 2, true); });
  check_poison(0, [](Operands& make) { return make_mix(make, {5, 41}, 2); });
}

TEST_P(Conformance, MatmulInEveryForm) {
  for (const ProductSize size : {ProductSize{0, 5, 3},
                                 {4, 0, 3},
                                 {11, 5, 0},
                                 {2, 5, 0},
                                 {1, 1, 1},
                                 {1, 37, 50},
                                 {7, 66, 33},
                                 {9, 17, 5},
                                 {46, 83, 41}}) {
    for (int form = 0; form < 20; ++form) {
      SCOPED_TRACE(fmt::format("{} x {} x {}, form {}", size.m, size.n, size.k, form));
      check([&](Operands& make) {
        Matmul op = make_product(make, size, (form & 1) != 0, (form & 2) != 0);
        const int ending = form / 4;
        op.accumulate = ending >= 3;
        if (ending == 1 || ending == 2) op.bias = make.random(1, size.n);
        op.out =
            op.accumulate
                ? (ending == 3 ? make.random_fp32(size.m, size.n) : make.random(size.m, size.n))
                : make.blank(ending == 2 ? DType::fp32 : make.dtype(), size.m, size.n);
        return op;
      });
    }
  }
}

// Each size crosses the cache blocks along one or two of its sides.
TEST_P(Conformance, MatmulAcrossBlocks) {
  for (const ProductSize size : {ProductSize{26, 70, 801},
                                 {1171, 19, 30},
                                 {14, 803, 390},
                                 {3, 301, 200},
                                 {33, 650, 1000},
                                 {550, 9, 1060},
                                 {9, 550, 1060}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}", size.m, size.n, size.k));
    check([&](Operands& make) {
      Matmul op = make_product(make, size, false, true);
      op.bias = make.random(1, size.n);
      op.out = make.blank(size.m, size.n);
      return op;
    });
    check([&](Operands& make) {
      Matmul op = make_product(make, size, true, false);
      op.out = make.random_fp32(size.m, size.n);
      op.accumulate = true;
      return op;
    });
  }
}

TEST_P(Conformance, Norm) {
  for (const auto make_forward : {make_norm, make_rms_norm}) {
    for (const Size size : matrix_sizes) {
      const auto forward = [&](Operands& make) { return make_forward(make, size.rows, size.cols); };
      check(forward);
      if (size.cols == 1) continue;  // its gradient is all rounding error
      check([&](Operands& make) { return make_backward(make, forward(make)); });
      check([&](Operands& make) {
        NormBackward op = make_backward(make, forward(make));
        op.d_residual = make.random(size.rows, size.cols);
        op.d_in = size.rows % 2 == 0 ? op.d_residual : op.d_out;
        return op;
      });
    }
  }
}

TEST_P(Conformance, GatedActivation) {
  for (const Size size : matrix_sizes) {
    for (const Nonlinearity function : all_nonlinearities) {
      check([&](Operands& make) { return make_gated(make, size, function); });
      check([&](Operands& make) { return make_backward(make, make_gated(make, size, function)); });
    }
    // As the model runs it: in place, on the halves of one matrix.
    check([&](Operands& make) {
      const Tensor fused = make.random(size.rows, 2 * size.cols, 300);
      const Tensor gate = fused.slice_cols(0, size.cols);
      const Tensor up = fused.slice_cols(size.cols, size.cols);
      return ActivationBackward{
          gate, make.random(size.rows, size.cols), gate, {}, Nonlinearity::silu, up, up};
    });
  }
}

TEST_P(Conformance, SoftCapAndScaledSum) {
  for (const Size size : matrix_sizes) {
    for (const float range : {0.01F, 40.0F, 3000.0F}) {
      check([&](Operands& make) { return SoftCap{make.random(size.rows, size.cols, range), 30}; });
    }
    check([&](Operands& make) { return make_scaled_sum(make, size); });
    check([&](Operands& make) {
      const Tensor values = make.random(size.rows, size.cols);
      return ScaledSum{.a = values, .out = values, .a_factor = 5};
    });
    check([&](Operands& make) {
      const Tensor master = make.random_fp32(size.rows, size.cols);
      return ScaledSum{master, make.random(size.rows, size.cols), master, 0.9F, -0.1F};
    });
  }
}

TEST_P(Conformance, Rotary) {
  for (const Size size : {Size{0, 4}, {1, 1}, {3, 7}, {5, 32}, {171, 41}}) {
    const std::vector<double> frequencies = frequencies_of(size.cols);
    for (const bool backward : {false, true}) {
      check([&](Operands& make) {
        Rotary op = make_rotary(make, size.rows, frequencies, size.rows % 2 * 3);
        op.backward = backward;
        return op;
      });
    }
  }
}

// bf16 cannot tell 257 from 256, and an fp32 product is off by up to 4e-3 at the last position.
TEST_P(Conformance, RotaryAnglesAreThoseOfDoublePrecision) {
  constexpr int32_t positions[] = {256, 257, 8191, 131071};
  constexpr int64_t pairs = 64;
  const std::vector<double> frequencies = frequencies_of(pairs);
  const double allowed = GetParam() == DType::bf16 ? 0x1p-9 + 1e-6 : 1e-6;
  for (const Target& target : all_targets()) {
    Operands make(GetParam());
    const Rotary op{make.blank(4, 2 * pairs),
                    make.integers(4, [&](int64_t row) { return positions[row]; }), frequencies,
                    2 * pairs};
    for (int64_t i = 0; i < op.values.size(); ++i) {
      set_value(op.values, i % 4, i / 4, i / 4 < pairs ? 1 : 0);
    }
    target.run(op, make);
    for (int64_t i = 0; i < 4 * pairs; ++i) {
      const double angle = positions[i % 4] * frequencies[i / 4];
      ASSERT_NEAR(value_at(op.values, i % 4, i / 4), std::cos(angle), allowed) << i;
      ASSERT_NEAR(value_at(op.values, i % 4, pairs + i / 4), std::sin(angle), allowed) << i;
    }
  }
}

TEST_P(Conformance, ArgMax) {
  for (const Size size : matrix_sizes) {
    // With few levels there are ties, and all are below the zeros in a vector's spare lanes.
    for (const float levels : {3.0F, 1e6F}) {
      check([&](Operands& make) {
        const Tensor in = make.random_fp32(size.rows, size.cols, levels);
        for (int64_t row = 0; row < in.rows; ++row) {
          for (float& value : std::span(in.row<float>(row), in.cols)) {
            value = row == 1 ? -INFINITY : std::round(value) - 2 * levels;
          }
        }
        if (in.rows > 2) set_value(in, 2, in.cols - 1, 0);
        return ArgMax{in, make.blank(DType::int32, 1, in.rows)};
      });
    }
  }
}

TEST_P(Conformance, ArgMaxGivesSomeColumnDespiteNan) {
  for (const Target& target : all_targets()) {
    Operands make;
    const ArgMax op{make.blank(1, 37), make.blank(DType::int32, 1, 1)};
    target.run(op, make);
    EXPECT_TRUE((Range{0, 37}).contains(op.out.row<int32_t>(0)[0]));
  }
}

TEST_P(Conformance, Activation) {
  for (const Size size : matrix_sizes) {
    for (const Nonlinearity function : all_nonlinearities) {
      for (const float range : {4.0F, 300.0F}) {
        check([&](Operands& make) {
          return Activation{make.random(size.rows, size.cols, range),
                            make.blank(size.rows, size.cols), function};
        });
        check([&](Operands& make) {
          const Tensor gradient = make.random(size.rows, size.cols);
          return ActivationBackward{
              make.random(size.rows, size.cols, range), gradient, gradient, {}, function};
        });
      }
    }
  }
}

TEST_P(Conformance, AddBranch) {
  for (const Size size : matrix_sizes) {
    for (const int options : {0, 3, 4, 7}) {
      check([&](Operands& make) {
        AddBranch op{.branch = make.random(size.rows, size.cols)};
        if ((options & 1) != 0) op.bias = make.random(1, size.cols);
        if ((options & 2) != 0) op.residual = make.random(size.rows, size.cols);
        if ((options & 4) != 0) op.dropout = {0.3F, 77, int64_t{1} << 40};
        op.out = op.residual ? op.residual : make.blank(size.rows, size.cols);
        return op;
      });
    }
  }
}

TEST_P(Conformance, EmbeddingOnEachShard) {
  for (const Size size : {Size{0, 8}, {9, 7}, {300, 130}}) {
    for (const Range shard : {Range{0, 11}, {4, 9}, {11, 11}}) {
      const auto ids = [&](Operands& make) {
        return make.integers(size.rows, [](int64_t i) { return random_bits(3, i) % 11; });
      };
      for (const bool accumulate : {false, true}) {
        check([&](Operands& make) {
          return Embedding{ids(make), make.random(shard.size(), size.cols),
                           make.random(size.rows, size.cols), shard.begin, accumulate};
        });
      }
      check([&](Operands& make) {
        return EmbeddingBackward{ids(make), make.random(size.rows, size.cols),
                                 make.random_fp32(shard.size(), size.cols), shard.begin};
      });
    }
  }
}

TEST_P(Conformance, LossOnEachShard) {
  for (const Size size : {Size{0, 8}, {6, 7}, {11, 4801}}) {
    for (const Range shard : {Range{0, size.cols}, {3, size.cols - 1}, {2, 2}}) {
      check([&](Operands& make) {
        return make_statistics(make, make.random_fp32(size.rows, size.cols, 30), shard,
                               make.blank_fp32(size.rows, 3));
      });
    }
    for (int64_t shard = 0; shard < 3; ++shard) {
      check([&](Operands& make) { return make_loss(make, size, shard); });
      check(
          [&](Operands& make) { return with_cap_and_z_loss(make, make_loss(make, size, shard)); });
    }
    for (const bool in_place : {false, true}) {
      check([&](Operands& make) {
        Loss op = make_loss(make, size, 1);
        op.d_logits = in_place ? op.logits : Tensor{};
        return op;
      });
    }
  }
}

TEST_P(Conformance, SumOfSquaresAndAdamW) {
  for (const int64_t count : {0, 1, 37, 70001}) {
    check([&](Operands& make) {
      return SumOfSquares{make.random_fp32(1, count), make.blank_fp32(1, 1)};
    });
    check([&](Operands& make) { return make_adamw(make, count); });
  }
}

class AttentionConformance : public Conformance {
 protected:
  void check_both_passes(const std::function<Attention(Operands&)>& make_forward) {
    check(make_forward, bf16_attention_tolerance);
    // The reference's forward pass is slow, so it runs once and its results are copied.
    Operands solved(GetParam());
    const Attention solution = make_forward(solved);
    run_on_reference(solution);
    check(
        [&](Operands& make) {
          const Attention forward = make_forward(make);
          run_on_reference(Copy{solution.out, forward.out});
          run_on_reference(Copy{solution.log_sum, forward.log_sum});
          return make_backward(make, forward);
        },
        bf16_attention_tolerance);
  }
};

INSTANTIATE_TEST_SUITE_P(Types, AttentionConformance, ::testing::Values(DType::fp32, DType::bf16),
                         [](const auto& type) { return std::string(name_of(type.param)); });

TEST_P(AttentionConformance, Causal) {
  const AttentionSizes cases[] = {{1, 0, 3, 1, 1, 8},      {2, 1, 9, 4, 2, 24},
                                  {3, 5, 5, 2, 2, 4},      {2, 16, 16, 4, 4, 8},
                                  {2, 20, 20, 10, 2, 8},   {2, 3, 140, 2, 1, 80},
                                  {1, 67, 67, 4, 2, 24},   {1, 40, 171, 1, 1, 128},
                                  {1, 290, 290, 1, 1, 64}, {4, 70, 70, 1, 1, 80}};
  for (const AttentionSizes& sizes : cases) {
    SCOPED_TRACE(fmt::format("{} queries, {} keys", sizes.queries, sizes.keys));
    check_both_passes([&](Operands& make) { return make_attention(make, sizes); });
  }
}

// The longest has whole tiles before its window.
TEST_P(AttentionConformance, WindowsAndCaps) {
  const std::vector<int64_t> starts = {0, 9, 60};
  for (const AttentionSizes& sizes :
       {AttentionSizes{2, 3, 90, 2, 1, 8}, {1, 72, 72, 4, 2, 24}, {1, 400, 400, 1, 1, 8}}) {
    for (const int form : {0, 1, 2}) {
      check_both_passes([&](Operands& make) {
        Attention op = make_attention(make, sizes);
        op.window = form == 0 ? 2 : 37;
        op.scalar = 19;
        if (form == 1) op.cap = 2.5F;
        if (form == 2 && sizes.sequences == 1) mask_documents(make, starts, op);
        return op;
      });
    }
  }
}

TEST_P(AttentionConformance, PackedDocuments) {
  const std::vector<int64_t> starts = {0, 47, 94, 141, 188, 235, 282, 329, 330, 600};
  check_both_passes([&](Operands& make) {
    Attention op = make_attention(make, {2, 330, 330, 2, 1, 8});
    mask_documents(make, starts, op);
    return op;
  });
  // More documents than one of cuDNN's calls takes, and one whose query heads are split.
  std::vector<int64_t> many(270);
  std::iota(many.begin(), many.end(), 0);
  check_both_passes([&](Operands& make) {
    Attention op = make_attention(make, {1, 301, 301, 5, 1, 8});
    mask_documents(make, many, op);
    return op;
  });
}

// A trunk of 110 tokens with branches of 50, so that whole tiles are hidden; and a tiny tree.
TEST_P(AttentionConformance, TextsThatShareTheirStart) {
  for (const int64_t length : {4, 420}) {
    const int64_t trunk = length == 4 ? 1 : 110;
    const int64_t branch = length == 4 ? 1 : 50;
    check_both_passes([&](Operands& make) {
      Attention op = make_attention(make, {2, length, length, 2, 1, 8});
      op.last_query = make.integers(op.k.rows, [&](int64_t row) {
        const int64_t key = row % length;
        return key < trunk ? length - 1 : key + branch - 1 - (key - trunk) % branch;
      });
      return op;
    });
  }
}

// The rows past what a sequence has filled hold NaN, so reading them would show.
TEST_P(AttentionConformance, PartlyFilledCache) {
  for (const int64_t queries : {1, 4, 21}) {
    check_both_passes([&](Operands& make) {
      Attention op = make_attention(make, {3, queries, 300, 2, 1, 24});
      const int64_t filled[] = {21, 300, 133};
      op.last_key = make.integers(
          op.q.rows, [&](int64_t row) { return filled[row / queries] - queries + row % queries; });
      op.first_key = make.integers(op.q.rows, [&](int64_t row) { return row / queries * 3; });
      for (int64_t row = 0; row < op.k.rows; ++row) {
        if (row % 300 < filled[row / 300]) continue;
        set_value(op.k, row, 0, not_a_number);
        set_value(op.v, row, 0, not_a_number);
      }
      return op;
    });
  }
}

TEST_P(Conformance, NanAndInfinityReachTheResults) {
  for (const size_t entry : {0, 1}) {
    for (const int64_t rows : {2, 90}) {
      check_poison(entry, [&](Operands& make) {
        Matmul op = make_product(make, {rows, 50, 35}, false, true);
        op.out = make.blank(rows, 50);
        return op;
      });
    }
    check_poison(entry, [](Operands& make) { return make_norm(make, 3, 37); });
    check_poison(entry, [](Operands& make) {
      return ActivationBackward{make.random(3, 37), make.random(3, 37), make.blank(3, 37)};
    });
    check_poison(entry, [](Operands& make) { return make_adamw(make, 37); });
    check_poison(entry, [](Operands& make) { return make_rms_norm(make, 3, 37); });
    check_poison(entry, [](Operands& make) { return make_scaled_sum(make, {3, 37}); });
    for (const Nonlinearity function : all_nonlinearities) {
      check_poison(2 * entry, [&](Operands& make) { return make_gated(make, {3, 37}, function); });
    }
  }
  for (const size_t entry : {0, 2, 3}) {
    check_poison(entry,
                 [](Operands& make) { return make_backward(make, make_gated(make, {3, 37})); });
  }
  check([](Operands& make) {
    const SoftCap op{make.random(3, 37), 30};
    set_value(op.values, 1, 5, not_a_number);
    return op;
  });
  for (const size_t entry : {0, 1, 2}) {
    for (const int64_t queries : {1, 20}) {
      check_poison(entry, [&](Operands& make) {
        const Attention op = make_attention(make, {1, queries, 20, 2, 2, 8});
        // Positive, or an infinite key would score -infinity and merely get no weight.
        set_value(op.q, queries - 1, op.q.cols - 1, 1);
        return op;
      });
    }
  }
  const size_t d_out = 5;  // after the five tensors of either forward pass
  check_poison(d_out, [](Operands& make) { return make_backward(make, make_norm(make, 3, 37)); });
  check_poison(d_out,
               [](Operands& make) { return make_backward(make, make_rms_norm(make, 3, 37)); });
  const std::vector<double> frequencies = frequencies_of(19);
  check_poison(0, [&](Operands& make) {
    return Rotary{make.random(3, 38), make.integers(3, std::identity()), frequencies, 38};
  });
  check_poison(d_out, [](Operands& make) {
    const Attention forward = make_attention(make, {1, 20, 20, 2, 2, 8});
    run_on_reference(forward);
    return make_backward(make, forward);
  });
  check_poison(0, [](Operands& make) { return Copy{make.random_fp32(3, 37), make.blank(3, 37)}; });
  check_poison(0, [](Operands& make) { return Activation{make.random(3, 37), make.blank(3, 37)}; });
  check_poison(0, [](Operands& make) {
    return AddBranch{.branch = make.random(3, 37), .out = make.blank(3, 37), .dropout = {0.99F}};
  });
  check_poison(0, [](Operands& make) {
    const Tensor logits = make.random_fp32(3, 37);
    return make_statistics(make, logits, {0, 37}, make.blank_fp32(3, 3));
  });
  check_poison(0, [](Operands& make) {
    return SumOfSquares{make.random_fp32(1, 37), make.blank_fp32(1, 1)};
  });
}

}  // namespace
}  // namespace triax::testing
