#include "runtime/backends/cpu/operations.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/backends/cpu/attention.h"
#include "runtime/backends/cpu/matmul.h"

namespace triax::runtime::cpu {
namespace {

// More parts than threads, so that a thread that is held up does not hold up the rest.
int64_t parts_for(int threads) { return threads == 1 ? 1 : 4 * threads; }

template <typename Kernel>
void for_rows(Team& team, const Tensor& shape, const Kernel& kernel) {
  const int threads = team.threads_for(shape.size());
  const int64_t parts = std::min(shape.rows, parts_for(threads));
  team.for_each(threads, parts,
                [&](int64_t part, Worker&) { kernel(even_part(shape.rows, parts, part)); });
}

// Cuts by rows, or by columns where the rows are few.
template <typename Kernel>
void for_blocks(Team& team, const Tensor& shape, const Kernel& kernel) {
  if (shape.size() == 0) return;
  const int threads = team.threads_for(shape.size());
  const int64_t parts = parts_for(threads);
  const int64_t width = round_up(ceil_div(shape.cols, parts), 64);
  team.for_each(threads, parts, [&](int64_t part, Worker&) {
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
  return tensor.slice_rows(block.rows.begin, block.rows.size())
      .slice_cols(block.cols.begin, block.cols.size());
}

void clear(const Tensor& out) {
  for (int64_t row = 0; row < out.rows; ++row) {
    const Tensor line = out.slice_rows(row, 1);
    std::fill_n(line.data, line.bytes(), std::byte{0});
  }
}

// The one row of `vector`, seen `rows` times.
Tensor repeated(const Tensor& vector, int64_t rows) {
  return {vector.data, vector.dtype, rows, vector.cols, 0};
}

// Sums over many rows or elements are taken in parts that the size alone decides, and the parts are
// added in order. So the thread count does not change them.
constexpr int64_t most_partial_sums = 64;

// Has kernel(rows, sums) add each part of the rows of `shape` to its own zeroed [1, width] sums,
// and gives them all as [parts, width].
template <typename Kernel>
Tensor sum_in_parts(Team& team, const Tensor& shape, int64_t width, const Kernel& kernel) {
  const int64_t parts = std::min(most_partial_sums, ceil_div(shape.rows, 32));
  const int64_t stride = round_up(width, widest_vector);
  Tensor sums =
      Tensor::dense(team.partial_sums().reserve<float>(parts * stride), DType::fp32, parts, stride)
          .slice_cols(0, width);
  team.for_each(team.threads_for(shape.size()), parts, [&](int64_t part, Worker&) {
    clear(sums.slice_rows(part, 1));
    kernel(even_part(shape.rows, parts, part), sums.slice_rows(part, 1));
  });
  return sums;
}

void run(Team& team, const Zero& op) {
  for_blocks(team, op.out, [&](Block block) { clear(cut(op.out, block)); });
}

void run(Team& team, const Copy& op) {
  for_blocks(team, op.out,
             [&](Block block) { team.kernels().copy(cut(op.in, block), cut(op.out, block)); });
}

void run(Team& team, const Sum& op) {
  for_blocks(team, op.out, [&](Block block) { team.kernels().sum(op, block); });
}

void run(Team& team, const Matmul& op) { multiply(team, op); }

void run(Team& team, const SumRows& op) {
  const Tensor sums = sum_in_parts(team, op.in, op.in.cols, [&](Range rows, const Tensor& sum) {
    team.kernels().add_to(op.in.slice_rows(rows.begin, rows.size()), repeated(sum, rows.size()));
  });
  team.kernels().add_to(sums, repeated(op.out, sums.rows));
}

void run(Team& team, const Norm& op) {
  for_rows(team, op.in, [&](Range rows) { team.kernels().norm(op, rows); });
}

void run(Team& team, const NormBackward& op) {
  const int64_t cols = op.in.cols;
  const Tensor sums = sum_in_parts(team, op.in, 2 * cols, [&](Range rows, const Tensor& sum) {
    team.kernels().norm_backward(op, rows, sum.reshape(2, cols));
  });
  clear(op.d_gain);
  team.kernels().add_to(sums.slice_cols(0, cols), repeated(op.d_gain, sums.rows));
  if (!op.d_bias) return;
  clear(op.d_bias);
  team.kernels().add_to(sums.slice_cols(cols, cols), repeated(op.d_bias, sums.rows));
}

void run(Team& team, const Activation& op) {
  for_blocks(team, op.out, [&](Block block) { team.kernels().activation(op, block); });
}

void run(Team& team, const ActivationBackward& op) {
  for_blocks(team, op.d_in, [&](Block block) { team.kernels().activation_backward(op, block); });
}

void run(Team& team, const SwiGlu& op) {
  for_blocks(team, op.out, [&](Block block) { team.kernels().swiglu(op, block); });
}

void run(Team& team, const SwiGluBackward& op) {
  for_blocks(team, op.d_out, [&](Block block) { team.kernels().swiglu_backward(op, block); });
}

void run(Team& team, const Rotary& op) {
  for_rows(team, op.values, [&](Range rows) { team.kernels().rotary(op, rows); });
}

void run(Team& team, const AddBranch& op) {
  for_blocks(team, op.out, [&](Block block) { team.kernels().add_branch(op, block); });
}

void run(Team& team, const Attention& op) { attend(team, op); }

void run(Team& team, const AttentionBackward& op) { attend_backward(team, op); }

void run(Team& team, const Embedding& op) {
  for_rows(team, op.out, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t id = op.ids.row<int32_t>(0)[row] - op.first_id;
      const Tensor out = op.out.slice_rows(row, 1);
      if (!Range{0, op.table.rows}.contains(id)) {
        if (!op.accumulate) clear(out);
      } else if (op.accumulate) {
        const std::array terms = {out, op.table.slice_rows(id, 1)};
        team.kernels().sum({terms, out}, {{0, 1}, {0, out.cols}});
      } else {
        team.kernels().copy(op.table.slice_rows(id, 1), out);
      }
    }
  });
}

// Each thread owns every n-th row of the table, so a row's terms arrive in order.
void run(Team& team, const EmbeddingBackward& op) {
  const int threads = team.threads_for(op.d_out.size());
  team.for_each(threads, threads, [&](int64_t owner, Worker&) {
    for (int64_t row = 0; row < op.d_out.rows; ++row) {
      const int64_t id = op.ids.row<int32_t>(0)[row] - op.first_id;
      if (!Range{0, op.d_table.rows}.contains(id) || id % threads != owner) continue;
      team.kernels().add_to(op.d_out.slice_rows(row, 1), op.d_table.slice_rows(id, 1));
    }
  });
}

void run(Team& team, const LossStatistics& op) {
  for_rows(team, op.logits, [&](Range rows) { team.kernels().loss_statistics(op, rows); });
}

void run(Team& team, const Loss& op) {
  for_rows(team, op.logits, [&](Range rows) { team.kernels().loss(op, rows); });
}

void run(Team& team, const ArgMax& op) {
  for_rows(team, op.in, [&](Range rows) { team.kernels().arg_max(op, rows); });
}

void run(Team& team, const SumOfSquares& op) {
  const int64_t parts = std::min(most_partial_sums, ceil_div(op.in.cols, 1 << 14));
  std::array<double, most_partial_sums> sums{};
  team.for_each(team.threads_for(op.in.cols), parts, [&](int64_t part, Worker&) {
    const Range cols = even_part(op.in.cols, parts, part);
    sums[part] = team.kernels().sum_of_squares(op.in.row<float>(0) + cols.begin, cols.size());
  });
  *op.out.row<float>(0) = static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0));
}

void run(Team& team, const AdamW& op) {
  for_blocks(team, op.master, [&](Block block) { team.kernels().adamw(op, block.cols); });
}

}  // namespace

void run_operation(Team& team, const Operation& operation) {
  std::visit([&](const auto& op) { run(team, op); }, operation);
}

}  // namespace triax::runtime::cpu
