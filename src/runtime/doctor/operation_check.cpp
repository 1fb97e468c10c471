#include <algorithm>
#include <functional>

#include "base/error.h"
#include "runtime/device/cost.h"
#include "runtime/doctor/checks.h"
#include "runtime/doctor/operands.h"
#include "runtime/doctor/samples.h"

namespace triax::runtime {
namespace {

constexpr Tolerance usual_tolerance{1e-4, 1e-4};
// bf16 attention rounds its weights, and its gradient starts from a rounded output.
constexpr Tolerance attention_tolerance{1e-3, 0x1p-6};

class OperationChecker {
 public:
  OperationChecker(Device& device, DType dtype, Placement placement, CheckOutcome& outcome)
      : device_(device),
        stream_(device.open_stream(2)),
        dtype_(dtype),
        placement_(placement),
        outcome_(outcome) {}

  void check_all(MatrixSize size, int64_t head_size) {
    check_plain(size);
    check_activations(size);
    check_products({size.rows, size.cols, 2 * head_size});
    check_experts(size, 2 * head_size);
    check_tables_and_loss(size);
    check_attention({2, size.rows, size.rows, 2, 1, head_size});
    if (device_.tuning().fuses) check_fused_forms(size, 2 * head_size);
  }

 private:
  void check(const std::function<Operation(Operands&)>& make,
             Tolerance tolerance = usual_tolerance) {
    Operands wanted(dtype_);
    run_on_reference(make(wanted));
    Operands got(dtype_, placement_);
    const Operation operation = make(got);
    std::optional<std::string> fault;
    try {
      run_mirrored(operation, got, device_, *stream_);
      fault = find_difference(got, wanted, tolerance);
    } catch (const Error& error) {
      fault = error.what();
    }
    ++outcome_.cases;
    if (!fault) return;
    outcome_.faults.push_back(
        fmt::format("{} in {}: {}", cost_of(operation).name, name_of(dtype_), *fault));
  }

  void check_plain(MatrixSize size) {
    const int64_t rows = size.rows;
    const int64_t cols = size.cols;
    std::vector<Tensor> terms;
    check([&](Operands& make) { return Zero{make.blank(rows, cols)}; });
    check(
        [&](Operands& make) { return Copy{make.random_fp32(rows, cols), make.blank(rows, cols)}; });
    check([&](Operands& make) {
      terms = {make.random(rows, cols), make.random(rows, cols), make.random(rows, cols)};
      return Sum{terms, terms[1]};
    });
    check([&](Operands& make) {
      return SumRows{make.random(rows, cols), make.random_fp32(1, cols)};
    });
    check([&](Operands& make) {
      return AddBranch{make.random(rows, cols), make.random(1, cols), make.random(rows, cols),
                       make.blank(rows, cols), Dropout{0.3F, 77, int64_t{1} << 40}};
    });
    check([&](Operands& make) {
      return SumOfSquares{make.random_fp32(1, rows * cols), make.blank_fp32(1, 1)};
    });
    check([&](Operands& make) { return make_scaled_sum(make, size); });
    check([&](Operands& make) { return make_adamw(make, rows * cols); });
  }

  void check_activations(MatrixSize size) {
    const int64_t rows = size.rows;
    const int64_t cols = size.cols;
    for (const auto make_forward : {make_norm, make_rms_norm}) {
      check([&](Operands& make) { return make_forward(make, rows, cols); });
      check([&](Operands& make) { return make_backward(make, make_forward(make, rows, cols)); });
    }
    check([&](Operands& make) {
      return Activation{make.random(rows, cols, 4), make.blank(rows, cols)};
    });
    check([&](Operands& make) {
      return ActivationBackward{make.random(rows, cols, 4), make.random(rows, cols),
                                make.blank(rows, cols)};
    });
    for (const Nonlinearity function : all_nonlinearities) {
      check([&](Operands& make) { return make_gated(make, size, function); });
      check([&](Operands& make) { return make_backward(make, make_gated(make, size, function)); });
    }
    check([&](Operands& make) { return SoftCap{make.random(rows, cols, 40), 30}; });
    const std::vector<double> frequencies = frequencies_of(std::min<int64_t>(cols / 8, 61));
    check([&](Operands& make) { return make_rotary(make, rows, frequencies, 8); });
  }

  // The four that a step uses: forward, logits, and the gradients of inputs and of weights.
  void check_products(ProductSize size) {
    for (const int form : {0, 1, 2, 3}) {
      check([&](Operands& make) {
        Matmul op = make_product(make, size, form == 3, form < 2);
        if (form == 0) op.bias = make.random(1, size.n);
        op.accumulate = form == 3;
        op.out = form % 2 == 1 ? make.random_fp32(size.m, size.n) : make.blank(size.m, size.n);
        return op;
      });
    }
  }

  void check_experts(MatrixSize size, int64_t width) {
    const std::vector<int64_t> starts = {0, 1, 1, size.rows};
    using enum ProductPass;
    for (const ProductPass pass : {forward, input_gradient, weight_gradient}) {
      check([&](Operands& make) { return make_grouped(make, starts, {width, size.cols}, pass); });
    }
    const auto route = [&](Operands& make) { return make_route(make, {size.rows, 8}, 2, true); };
    check(route);
    check([&](Operands& make) { return make_backward(make, route(make)); });
    check([&](Operands& make) { return make_mix(make, size, 2); });
    check([&](Operands& make) { return make_backward(make, make_mix(make, size, 2)); });
  }

  void check_tables_and_loss(MatrixSize size) {
    const int64_t rows = size.rows;
    const int64_t cols = size.cols;
    const auto ids = [&](Operands& make) {
      return make.integers(rows, [](int64_t i) { return random_bits(3, i) % 11; });
    };
    check([&](Operands& make) {
      return Embedding{ids(make), make.random(7, cols), make.blank(rows, cols), 2};
    });
    check([&](Operands& make) {
      return EmbeddingBackward{ids(make), make.random(rows, cols), make.random_fp32(7, cols), 2};
    });
    check([&](Operands& make) {
      return make_statistics(make, make.random_fp32(rows, cols, 12), {0, cols},
                             make.blank_fp32(rows, 3));
    });
    check([&](Operands& make) { return with_cap_and_z_loss(make, make_loss(make, size, 1)); });
    check([&](Operands& make) {
      return ArgMax{make.random_fp32(rows, cols), make.blank(DType::int32, 1, rows)};
    });
  }

  void check_fused_forms(MatrixSize size, int64_t depth) {
    const int64_t rows = size.rows;
    const int64_t cols = size.cols;
    check([&](Operands& make) {
      Matmul op = make_product(make, {rows, cols, depth}, false, true);
      op.bias = make.random(1, cols);
      op.residual = make.random(rows, cols);
      op.out = make.blank(rows, cols);
      return op;
    });
    check([&](Operands& make) {
      return ActivationBackward{make.random(rows, cols, 4), make.random(rows, cols),
                                make.blank(rows, cols), make.blank_fp32(1, cols)};
    });
    check([&](Operands& make) { return make_fused_loss(make, size); });
  }

  // Causal, with packed documents, in a window, and one query with capped scores as in decoding.
  void check_attention(AttentionSizes sizes) {
    std::vector<int64_t> starts;
    for (int64_t row = 0; row < sizes.sequences * sizes.queries; ++row) {
      if (row % sizes.queries % 47 == 0 || row == 1) starts.push_back(row);
    }
    for (const int mask : {0, 1, 2}) {
      const auto forward = [&](Operands& make) {
        Attention op = make_attention(make, sizes);
        if (mask == 1) mask_documents(make, starts, op);
        if (mask == 2) op.window = 23;
        return op;
      };
      check(forward, attention_tolerance);
      check(
          [&](Operands& make) {
            const Attention op = forward(make);
            run_on_reference(op);
            return make_backward(make, op);
          },
          attention_tolerance);
    }
    sizes.queries = 1;
    check(
        [&](Operands& make) {
          Attention op = make_attention(make, sizes);
          op.cap = 3;
          return op;
        },
        attention_tolerance);
  }

  Device& device_;
  std::unique_ptr<Stream> stream_;
  DType dtype_;
  Placement placement_;
  CheckOutcome& outcome_;
};

}  // namespace

CheckOutcome check_operations(Device& device, Depth depth) {
  CheckOutcome outcome;
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    OperationChecker aligned(device, dtype, {}, outcome);
    aligned.check_all({64, 128}, 64);
    if (depth == Depth::brief) continue;
    aligned.check_all({160, 1024}, 128);
    OperationChecker(device, dtype, {.gap = 5, .shift = 3}, outcome).check_all({131, 2307}, 24);
  }
  return outcome;
}

}  // namespace triax::runtime
