#include "runtime/device/cost.h"

#include <algorithm>

namespace triax::runtime {
namespace {

template <typename... Tensors>
double bytes_of(const Tensors&... tensors) {
  return (static_cast<double>(tensors.bytes()) + ...);
}

Cost cost(const Zero& op) { return {"zero", 0, bytes_of(op.out)}; }
Cost cost(const Copy& op) { return {"copy", 0, bytes_of(op.in, op.out)}; }
Cost cost(const Sum& op) { return {"sum", 0, bytes_of(op.out) * (op.terms.size() + 1)}; }
Cost cost(const ScaledSum& op) { return {"scaled_sum", 0, bytes_of(op.a, op.b, op.out)}; }

// Weights are stored [outputs, inputs], so the transposition tells the pass.
std::string_view matmul_name(const Matmul& op) {
  if (op.transpose_a) return "matmul_weight_gradient";
  return op.transpose_b ? "matmul_forward" : "matmul_input_gradient";
}

Cost cost(const Matmul& op) {
  const double reread = op.accumulate ? bytes_of(op.out) : 0;
  return {matmul_name(op), 2.0 * op.a.size() * op.out.cols,
          bytes_of(op.a, op.b, op.bias, op.residual, op.out) + reread};
}

Cost cost(const GroupedMatmul& op) {
  Cost total{op.stacked.transpose_a   ? "experts_weight_gradient"
             : op.stacked.transpose_b ? "experts_forward"
                                      : "experts_input_gradient"};
  for (int64_t index = 0; index < op.groups(); ++index) {
    const Matmul product = op.group(index);
    total.flops += cost(product).flops;
    total.bytes += product.a.rows > 0 ? cost(product).bytes : 0;
  }
  return total;
}

Cost cost(const SumRows& op) { return {"sum_rows", 0, bytes_of(op.in, op.out, op.out)}; }

Cost cost(const Norm& op) {
  return {"norm", 0, bytes_of(op.in, op.gain, op.bias, op.out, op.statistics)};
}

Cost cost(const NormBackward& op) {
  return {"norm_backward", 0,
          bytes_of(op.in, op.gain, op.statistics, op.d_out, op.d_residual, op.d_in, op.d_gain,
                   op.d_bias)};
}

Cost cost(const Activation& op) { return {"activation", 0, bytes_of(op.in, op.up, op.out)}; }

Cost cost(const ActivationBackward& op) {
  return {"activation_backward", 0, bytes_of(op.in, op.up, op.d_out, op.d_in, op.d_up)};
}

Cost cost(const SoftCap& op) { return {"soft_cap", 0, bytes_of(op.values, op.values)}; }

Cost cost(const Rotary& op) { return {"rotary", 0, bytes_of(op.values, op.values, op.positions)}; }

Cost cost(const AddBranch& op) {
  return {"add_branch", 0, bytes_of(op.branch, op.bias, op.residual, op.out)};
}

// That a query sees. The values of first_key and last_key are not known.
double mean_keys(const Attention& op) {
  const int64_t most = op.window > 0 ? std::min(op.window, op.keys()) : op.keys();
  const int64_t shortfall =
      op.last_key ? 0 : std::max<int64_t>(0, most - (op.keys() - op.queries() + 1));
  return most - shortfall * (shortfall + 1) / 2.0 / op.queries();
}

Cost cost(const Attention& op) {
  if (op.q.rows == 0) return {"attention"};
  return {"attention", 4.0 * op.q.size() * mean_keys(op),
          bytes_of(op.q, op.k, op.v, op.out, op.log_sum)};
}

Cost cost(const AttentionBackward& op) {
  const Cost forward = cost(op.forward);
  return {"attention_backward", 2 * forward.flops,
          forward.bytes + bytes_of(op.d_out, op.d_q, op.d_k, op.d_v)};
}

Cost cost(const Embedding& op) {
  return {"embedding", 0, bytes_of(op.ids) + bytes_of(op.out) * (op.accumulate ? 3 : 2)};
}

Cost cost(const EmbeddingBackward& op) {
  const double table_rows = 2.0 * op.d_out.size() * sizeof(float);
  return {"embedding_backward", 0, bytes_of(op.ids, op.d_out) + table_rows};
}

Cost cost(const Route& op) { return {"route", 0, bytes_of(op.logits, op.picks, op.weights)}; }

Cost cost(const RouteBackward& op) {
  return {"route_backward", 0, cost(op.forward).bytes + bytes_of(op.d_weights, op.d_logits)};
}

Cost cost(const MixRows& op) { return {"mix_rows", 0, bytes_of(op.out) * (op.picks.cols + 1)}; }

Cost cost(const MixRowsBackward& op) {
  return {"mix_rows_backward", 0, bytes_of(op.d_out) * (2 * op.picks.cols + 1)};
}

Cost cost(const LossStatistics& op) {
  return {"loss_statistics", 0, bytes_of(op.logits, op.targets, op.statistics)};
}

Cost cost(const Loss& op) {
  const double read = op.d_logits || !op.statistics ? bytes_of(op.logits) : 0;
  return {"loss", 0, bytes_of(op.targets, op.statistics, op.losses, op.d_logits) + read};
}

Cost cost(const ArgMax& op) { return {"arg_max", 0, bytes_of(op.in, op.out)}; }

Cost cost(const SumOfSquares& op) { return {"sum_of_squares", 0, bytes_of(op.in)}; }

Cost cost(const AdamW& op) {
  return {"adamw", 0,
          bytes_of(op.gradient, op.rounded) + 2 * bytes_of(op.master, op.moment1, op.moment2)};
}

}  // namespace

Cost cost_of(const Operation& operation) {
  return std::visit([](const auto& op) { return cost(op); }, operation);
}

}  // namespace triax::runtime
