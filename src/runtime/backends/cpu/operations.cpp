#include "runtime/backends/cpu/operations.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "runtime/backends/host.h"
#include "runtime/backends/routing.h"

namespace triax::runtime::cpu {
namespace {

// More parts than threads, so that a thread that is held up does not hold up the rest.
int64_t parts_for(int threads) { return threads == 1 ? 1 : 4 * threads; }

template <typename Kernel>
void for_rows(ThreadPool& pool, const Tensor& shape, const Kernel& kernel) {
  const int threads = pool.threads_for(shape.size());
  const int64_t parts = std::min(shape.rows, parts_for(threads));
  pool.for_each(threads, parts,
                [&](int64_t part, Worker&) { kernel(even_part(shape.rows, parts, part)); });
}

// Cuts by rows, or by columns where the rows are few.
template <typename Kernel>
void for_blocks(ThreadPool& pool, const Tensor& shape, const Kernel& kernel) {
  if (shape.size() == 0) return;
  const int threads = pool.threads_for(shape.size());
  const int64_t parts = parts_for(threads);
  const int64_t width = round_up(ceil_div(shape.cols, parts), 64);
  pool.for_each(threads, parts, [&](int64_t part, Worker&) {
    Block block{{0, shape.rows}, {0, shape.cols}};
    if (shape.rows >= parts) {
      block.rows = even_part(shape.rows, parts, part);
    } else {
      block.cols = intersect(block.cols, {part * width, (part + 1) * width});
    }
    if (!block.cols.empty()) kernel(block);
  });
}

Tensor cut(const Tensor& tensor, Block block) {
  return stored_block(tensor, false, block.rows, block.cols);
}

// The one row of `vector`, seen `rows` times.
Tensor repeated(const Tensor& vector, int64_t rows) {
  return {vector.data, vector.dtype, rows, vector.cols, 0};
}

// Sums over many rows or elements are taken in parts that the size alone decides, and the parts are
// added in order. So the thread count does not change them.
constexpr int64_t most_partial_sums = 64;

// Calls kernel(rows, sums) for each part of the rows of `shape`, with zeroed [1, width] sums of its
// own. Gives the sums of all parts as [parts, width].
template <typename Kernel>
Tensor sum_in_parts(ThreadPool& pool, const Tensor& shape, int64_t width, const Kernel& kernel) {
  const int64_t parts = std::min(most_partial_sums, ceil_div(shape.rows, 32));
  const int64_t stride = round_up(width, widest_vector);
  Tensor sums =
      Tensor::dense(pool.partial_sums().reserve<float>(parts * stride), DType::fp32, parts, stride)
          .slice_cols(0, width);
  pool.for_each(pool.threads_for(shape.size()), parts, [&](int64_t part, Worker&) {
    fill_with_zeros(sums.slice_rows(part, 1));
    kernel(even_part(shape.rows, parts, part), sums.slice_rows(part, 1));
  });
  return sums;
}

void copy_int8_row(const Embedding& op, int64_t id, Bf16* out) {
  for (int64_t col = 0; col < op.out.cols; ++col) {
    const double weight =
        double{op.table_scales.row<float>(id)[col / scaled_depth]} * op.table.row<int8_t>(id)[col];
    out[col] = to_bf16(static_cast<float>(weight * op.table_columns.row<float>(0)[col] +
                                          op.table_columns.row<float>(1)[col]));
  }
}

// Divides each kind of operation among the pool's threads.
struct Dispatcher {
  ThreadPool& pool;
  const Kernels& kernels;

  void operator()(const Sum& op) const { split(kernels.sum, op, op.out); }
  void operator()(const ScaledSum& op) const { split(kernels.scaled_sum, op, op.out); }
  void operator()(const Norm& op) const { split(kernels.norm, op, op.in); }
  void operator()(const Activation& op) const { split(kernels.activation, op, op.out); }
  void operator()(const ActivationBackward& op) const {
    split(kernels.activation_backward, op, op.d_in);
  }
  void operator()(const SoftCap& op) const { split(kernels.soft_cap, op, op.values); }
  void operator()(const Rotary& op) const { split(kernels.rotary, op, op.values); }
  void operator()(const AddBranch& op) const { split(kernels.add_branch, op, op.out); }
  void operator()(const LossStatistics& op) const { split(kernels.loss_statistics, op, op.logits); }
  void operator()(const Loss& op) const { split(kernels.loss, op, op.logits); }
  void operator()(const ArgMax& op) const { split(kernels.arg_max, op, op.in); }
  void operator()(const MixRows& op) const { split(kernels.mix_rows, op, op.out); }
  void operator()(const MixRowsBackward& op) const {
    split(kernels.mix_rows_backward, op, op.d_out);
  }
  void operator()(const Route& op) const { split(route_row, op, op.logits); }
  void operator()(const RouteBackward& op) const { split(route_row_backward, op, op.d_logits); }
  void operator()(const Matmul& op) const { multiply(pool, op); }
  void operator()(const GroupedMatmul& op) const { multiply(pool, op); }
  void operator()(const Attention& op) const { attend(pool, op); }
  void operator()(const AttentionBackward& op) const { attend_backward(pool, op); }

  void operator()(const Zero& op) const {
    for_blocks(pool, op.out, [&](Block block) { fill_with_zeros(cut(op.out, block)); });
  }

  void operator()(const Copy& op) const {
    for_blocks(pool, op.out,
               [&](Block block) { kernels.copy(cut(op.in, block), cut(op.out, block)); });
  }

  void operator()(const SumRows& op) const {
    const Tensor sums = sum_in_parts(pool, op.in, op.in.cols, [&](Range rows, const Tensor& sum) {
      kernels.add_to(op.in.slice_rows(rows.begin, rows.size()), repeated(sum, rows.size()));
    });
    kernels.add_to(sums, repeated(op.out, sums.rows));
  }

  void operator()(const NormBackward& op) const {
    const int64_t cols = op.in.cols;
    const Tensor sums = sum_in_parts(pool, op.in, 2 * cols, [&](Range rows, const Tensor& sum) {
      kernels.norm_backward(op, rows, sum.reshape(2, cols));
    });
    fill_with_zeros(op.d_gain);
    kernels.add_to(sums.slice_cols(0, cols), repeated(op.d_gain, sums.rows));
    if (!op.d_bias) return;
    fill_with_zeros(op.d_bias);
    kernels.add_to(sums.slice_cols(cols, cols), repeated(op.d_bias, sums.rows));
  }

  void operator()(const Embedding& op) const {
    for_rows(pool, op.out, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t id = op.ids.row<int32_t>(0)[row] - op.first_id;
        const Tensor out = op.out.slice_rows(row, 1);
        if (!Range{0, op.table.rows}.contains(id)) {
          if (!op.accumulate) fill_with_zeros(out);
        } else if (op.table_scales) {
          copy_int8_row(op, id, out.row<Bf16>(0));
        } else if (op.accumulate) {
          const std::array terms = {out, op.table.slice_rows(id, 1)};
          kernels.sum({terms, out}, {{0, 1}, {0, out.cols}});
        } else {
          kernels.copy(op.table.slice_rows(id, 1), out);
        }
      }
    });
  }

  // Each thread owns every n-th row of the table, so a row's terms arrive in order.
  void operator()(const EmbeddingBackward& op) const {
    const int threads = pool.threads_for(op.d_out.size());
    pool.for_each(threads, threads, [&](int64_t owner, Worker&) {
      for (int64_t row = 0; row < op.d_out.rows; ++row) {
        const int64_t id = op.ids.row<int32_t>(0)[row] - op.first_id;
        if (!Range{0, op.d_table.rows}.contains(id) || id % threads != owner) continue;
        kernels.add_to(op.d_out.slice_rows(row, 1), op.d_table.slice_rows(id, 1));
      }
    });
  }

  void operator()(const SumOfSquares& op) const {
    const int64_t parts = std::min(most_partial_sums, ceil_div(op.in.cols, 1 << 14));
    if (op.counters) return count_in_parts(op, parts);
    std::array<double, most_partial_sums> sums{};
    pool.for_each(pool.threads_for(op.in.cols), parts, [&](int64_t part, Worker&) {
      const Range cols = even_part(op.in.cols, parts, part);
      sums[part] = kernels.sum_of_squares(op.in.row<float>(0) + cols.begin, cols.size());
    });
    *op.out.row<float>(0) = static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0));
  }

  void count_in_parts(const SumOfSquares& op, int64_t parts) const {
    std::vector<uint64_t> counters(parts * op.exponents);
    pool.for_each(pool.threads_for(op.in.cols), parts, [&](int64_t part, Worker&) {
      const Range cols = even_part(op.in.cols, parts, part);
      count_squares(op.in.slice_cols(cols.begin, cols.size()), &counters[part * op.exponents]);
    });
    for (size_t i = 0; i < counters.size(); ++i)
      op.counters.row<uint64_t>(0)[i % op.exponents] += counters[i];
  }

  void operator()(const AdamW& op) const {
    for_blocks(pool, op.master, [&](Block block) { kernels.adamw(op, block.cols); });
  }

  // A kernel's last parameter says whether it takes any block of `shape`, whole rows or one row.
  template <typename Op>
  void split(void (*kernel)(const Op&, Block), const Op& op, const Tensor& shape) const {
    for_blocks(pool, shape, [&](Block block) { kernel(op, block); });
  }
  template <typename Op>
  void split(void (*kernel)(const Op&, Range), const Op& op, const Tensor& shape) const {
    for_rows(pool, shape, [&](Range rows) { kernel(op, rows); });
  }
  template <typename Op>
  void split(void (*kernel)(const Op&, int64_t), const Op& op, const Tensor& shape) const {
    for_rows(pool, shape, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) kernel(op, row);
    });
  }
};

}  // namespace

void run_operation(ThreadPool& pool, const Operation& operation) {
  ensure(!is_fused(operation), "the CPU gets no fused operation");
  std::visit(Dispatcher{pool, pool.kernels()}, operation);
}

}  // namespace triax::runtime::cpu
