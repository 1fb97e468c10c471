#include "runtime/backends/validate/validate.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/device/cost.h"

namespace triax::runtime {
namespace {

class Validator {
 public:
  explicit Validator(const Operation& operation) : operation_(operation) {}

  void operator()(const Zero&) const {}

  void operator()(const Copy& op) const {
    const bool converts = op.in.dtype != DType::int32 && op.out.dtype != DType::int32;
    expect("out", op.out, converts ? op.out.dtype : op.in.dtype, op.in.rows, op.in.cols);
  }

  void operator()(const Sum& op) const {
    require(!op.terms.empty(), "at least one term");
    for (const Tensor& term : op.terms) expect_like("a term", term, op.out);
  }

  void operator()(const ScaledSum& op) const {
    expect("a", op.a, op.a.dtype, op.out.rows, op.out.cols);
    if (op.b) expect("b", op.b, op.b.dtype, op.out.rows, op.out.cols);
    if (op.a_squares) expect("a_squares", op.a_squares, fp32, 1, 1);
  }

  void operator()(const Matmul& op) const {
    const int64_t m = op.transpose_a ? op.a.cols : op.a.rows;
    const int64_t k = op.depth();
    const int64_t n = op.out.cols;
    expect_weights("b", op.b, op.b_scales, op.a.dtype, op.transpose_b ? n : k,
                   op.transpose_b ? k : n);
    require(!op.b_scales || (op.transpose_b && k > 0), "int8 weights that are transposed");
    expect("out", op.out, op.out.dtype == fp32 ? fp32 : op.a.dtype, m, n);
    if (op.bias) expect("bias", op.bias, op.a.dtype, 1, n);
    if (op.residual) expect_like("residual", op.residual, op.out);
    require(!op.accumulate || (!op.bias && !op.residual),
            "nothing else to add when it accumulates");
  }

  // The groups differ only in their rows, so the first stands for all.
  void operator()(const GroupedMatmul& op) const {
    const Matmul& all = op.stacked;
    require(op.groups() > 0 && op.starts[0] == 0 && std::ranges::is_sorted(op.starts) &&
                op.starts.back() <= std::min(all.a.rows, (all.transpose_a ? all.b : all.out).rows),
            "groups that lie in order within the rows");
    require((all.transpose_a ? all.out : all.b).rows % op.groups() == 0 && !all.residual,
            "a matrix for each group, and no residual");
    (*this)(op.group(0));
  }

  void operator()(const SumRows& op) const { expect("out", op.out, fp32, 1, op.in.cols); }

  void operator()(const Norm& op) const {
    expect("gain", op.gain, op.in.dtype, 1, op.in.cols);
    if (op.bias) expect_like("bias", op.bias, op.gain);
    expect_like("out", op.out, op.in);
    expect("statistics", op.statistics, fp32, op.in.rows, 2);
  }

  void operator()(const NormBackward& op) const {
    expect("gain", op.gain, op.in.dtype, 1, op.in.cols);
    expect("statistics", op.statistics, fp32, op.in.rows, 2);
    expect_like("d_out", op.d_out, op.in);
    if (op.d_residual) expect_like("d_residual", op.d_residual, op.in);
    expect_like("d_in", op.d_in, op.in);
    expect("d_gain", op.d_gain, fp32, 1, op.in.cols);
    if (op.d_bias) expect_like("d_bias", op.d_bias, op.d_gain);
  }

  void operator()(const Activation& op) const {
    expect_like("out", op.out, op.in);
    if (op.up) expect_like("up", op.up, op.in);
  }

  void operator()(const ActivationBackward& op) const {
    expect_like("d_out", op.d_out, op.in);
    expect_like("d_in", op.d_in, op.in);
    if (op.d_bias) expect("d_bias", op.d_bias, fp32, 1, op.in.cols);
    if (!op.up) return;
    expect_like("up", op.up, op.in);
    expect_like("d_up", op.d_up, op.in);
    require(!op.d_bias, "no bias's gradient from a gated unit");
  }

  void operator()(const SoftCap& op) const { require(op.cap > 0, "a positive cap"); }

  void operator()(const Rotary& op) const {
    expect("positions", op.positions, int32, 1, op.values.rows);
    require(!op.frequencies.empty() && op.head_size >= 2 * std::ssize(op.frequencies) &&
                op.values.cols % op.head_size == 0,
            "whole heads, with a pair of columns for each frequency");
  }

  void operator()(const AddBranch& op) const {
    if (op.bias) expect("bias", op.bias, op.branch.dtype, 1, op.branch.cols);
    if (op.residual) expect_like("residual", op.residual, op.branch);
    expect_like("out", op.out, op.branch);
  }

  void operator()(const Attention& op) const {
    require(op.sequences > 0 && op.head_size > 0, "a positive sequence count and head size");
    require(op.kv_heads() > 0 && op.heads() % op.kv_heads() == 0, "kv_heads to divide heads");
    expect("q", op.q, op.q.dtype, op.sequences * op.queries(), op.heads() * op.head_size);
    expect("k", op.k, op.q.dtype, op.sequences * op.keys(), op.kv_heads() * op.head_size);
    expect_like("v", op.v, op.k);
    expect_like("out", op.out, op.q);
    expect("log_sum", op.log_sum, fp32, op.sequences * op.heads(), op.queries());
    if (op.first_key) expect("first_key", op.first_key, int32, 1, op.q.rows);
    if (op.last_key) expect("last_key", op.last_key, int32, 1, op.q.rows);
    if (op.last_query) expect("last_query", op.last_query, int32, 1, op.k.rows);
    require(op.last_key || op.keys() >= op.queries(), "a key for every query");
    require(op.documents.empty() ||
                (op.first_key && op.documents[0] == 0 && op.documents.back() < op.q.rows),
            "documents that cover its rows, beside first_key");
  }

  void operator()(const AttentionBackward& op) const {
    (*this)(op.forward);
    expect_like("d_out", op.d_out, op.forward.q);
    expect_like("d_q", op.d_q, op.forward.q);
    expect_like("d_k", op.d_k, op.forward.k);
    expect_like("d_v", op.d_v, op.forward.k);
  }

  void operator()(const Embedding& op) const {
    expect("ids", op.ids, int32, 1, op.out.rows);
    expect_weights("table", op.table, op.table_scales, op.out.dtype, op.table.rows, op.out.cols);
    if (!op.table_scales) return;
    require(!op.accumulate, "no int8 table when it accumulates");
    expect("table_columns", op.table_columns, fp32, 2, op.out.cols);
  }

  void operator()(const EmbeddingBackward& op) const {
    expect("ids", op.ids, int32, 1, op.d_out.rows);
    expect("d_table", op.d_table, fp32, op.d_table.rows, op.d_out.cols);
  }

  void operator()(const Route& op) const {
    require(op.logits.dtype == fp32 && op.picks.cols <= op.logits.cols, "fp32 logits to pick from");
    expect("picks", op.picks, int32, op.logits.rows, op.picks.cols);
    expect("weights", op.weights, fp32, op.picks.rows, op.picks.cols);
  }

  void operator()(const RouteBackward& op) const {
    const Tensor& logits = op.forward.logits;
    (*this)(op.forward);
    expect_like("d_weights", op.d_weights, op.forward.weights);
    expect("loads", op.loads, fp32, op.loads.rows, logits.cols);
    expect("load_rows", op.load_rows, int32, 1, logits.rows);
    expect_like("d_logits", op.d_logits, logits);
    expect("losses", op.losses, fp32, logits.rows, 2);
  }

  void operator()(const MixRows& op) const {
    expect("picks", op.picks, int32, op.out.rows, op.picks.cols);
    if (op.weights) expect("weights", op.weights, fp32, op.picks.rows, op.picks.cols);
    expect("in", op.in, op.out.dtype, op.in.rows, op.out.cols);
  }

  void operator()(const MixRowsBackward& op) const {
    (*this)(MixRows{op.in, op.picks, op.weights, op.d_out});
    expect_like("d_in", op.d_in, op.in);
    expect_like("d_weights", op.d_weights, op.weights);
  }

  void operator()(const LossStatistics& op) const {
    expect("targets", op.targets, int32, 1, op.logits.rows);
    expect("statistics", op.statistics, fp32, op.logits.rows, 3);
  }

  void operator()(const Loss& op) const {
    const int64_t rows = op.logits.rows;
    const int64_t shards = rows > 0 ? std::max<int64_t>(op.statistics.rows / rows, 1) : 1;
    expect("targets", op.targets, int32, 1, rows);
    if (op.statistics) expect("statistics", op.statistics, fp32, shards * rows, 3);
    expect("losses", op.losses, fp32, 1, rows);
    if (op.z_losses) expect_like("z_losses", op.z_losses, op.losses);
    if (op.d_logits) expect("d_logits", op.d_logits, op.d_logits.dtype, rows, op.logits.cols);
  }

  void operator()(const ArgMax& op) const {
    require(op.in.dtype == fp32 && op.in.cols > 0, "fp32 rows that are not empty");
    expect("out", op.out, int32, 1, op.in.rows);
  }

  void operator()(const SumOfSquares& op) const {
    expect("in", op.in, fp32, 1, op.in.cols);
    if (op.counters) return expect("counters", op.counters, int32, 1, 2 * op.exponents);
    expect("out", op.out, fp32, 1, 1);
  }

  void operator()(const AdamW& op) const {
    expect("master", op.master, fp32, 1, op.master.cols);
    expect_like("gradient", op.gradient, op.master);
    expect_like("moment1", op.moment1, op.master);
    expect_like("moment2", op.moment2, op.master);
    if (op.rounded) expect("rounded", op.rounded, DType::bf16, 1, op.master.cols);
    require(op.step >= 1, "steps counted from 1");
  }

 private:
  static constexpr DType fp32 = DType::fp32;
  static constexpr DType int32 = DType::int32;

  std::string_view name() const { return cost_of(operation_).name; }

  static void require(bool holds, const char* wanted) {
    if (!holds) throw Error("internal error, an operation needs {}", wanted);
  }

  void expect(const char* operand, const Tensor& got, DType dtype, int64_t rows,
              int64_t cols) const {
    if (got.dtype == dtype && got.rows == rows && got.cols == cols) return;
    throw Error("internal error, {}: {} is {} [{}, {}], expected {} [{}, {}]", name(), operand,
                name_of(got.dtype), got.rows, got.cols, name_of(dtype), rows, cols);
  }

  // They have the type of the values beside them, or are int8 with scales beside bf16.
  void expect_weights(const char* operand, const Tensor& weights, const Tensor& scales,
                      DType beside, int64_t rows, int64_t cols) const {
    expect(operand, weights, scales ? DType::int8 : beside, rows, cols);
    if (!scales) return;
    require(beside == DType::bf16, "bf16 values beside int8 weights");
    expect("the scales", scales, fp32, rows, ceil_div(cols, scaled_depth));
  }

  void expect_like(const char* operand, const Tensor& got, const Tensor& model) const {
    expect(operand, got, model.dtype, model.rows, model.cols);
  }

  const Operation& operation_;
};

}  // namespace

void validate(const Operation& operation) { std::visit(Validator(operation), operation); }

}  // namespace triax::runtime
