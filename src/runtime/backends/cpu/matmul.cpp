#include "runtime/backends/cpu/matmul.h"

#include <algorithm>
#include <limits>

namespace triax::runtime::cpu {
namespace {

int64_t depth_of(const Matmul& op) { return op.transpose_a ? op.a.rows : op.a.cols; }

// A small product ends sooner than oneDNN's call begins, and one of few rows would pay to repack b.
bool suits_onednn(const Method& method, const Matmul& op) {
  if (op.a.dtype != DType::fp32 || !method.onednn_fp32) return false;
  return op.out.rows > few_rows && std::min(op.out.cols, depth_of(op)) >= widest_vector &&
         op.out.size() * depth_of(op) >= (1 << 17);
}

// Few rows are bound by reading b, which would have to be packed first.
bool suits_squares(const Method& method, const Matmul& op) {
  return method.squares != nullptr && op.a.dtype == DType::bf16 && op.out.rows > few_rows &&
         depth_of(op) > 0;
}

// The product that gives a block of the result.
Matmul restricted(Matmul op, Block block) {
  const auto [first_row, rows] = std::pair(block.rows.begin, block.rows.size());
  const auto [first_col, cols] = std::pair(block.cols.begin, block.cols.size());
  op.a = op.transpose_a ? op.a.slice_cols(first_row, rows) : op.a.slice_rows(first_row, rows);
  op.b = op.transpose_b ? op.b.slice_rows(first_col, cols) : op.b.slice_cols(first_col, cols);
  op.out = op.out.slice_rows(first_row, rows).slice_cols(first_col, cols);
  if (op.bias) op.bias = op.bias.slice_cols(first_col, cols);
  return op;
}

constexpr int64_t vector_row_unit = 12;
static_assert(vector_row_unit > few_rows);

// Blocks of the result, whose edges fall between the kernels' patches. No block has few_rows or
// fewer unless the result has, since those are summed in another order.
class Grid {
 public:
  Grid(const Tensor& out, int64_t down, int64_t across, int64_t row_unit = vector_row_unit)
      : row_unit_(row_unit),
        rows_(out.rows),
        cols_(out.cols),
        down_(std::clamp<int64_t>(rows_ / row_unit, 1, down)),
        across_(std::min(ceil_div(cols_, col_unit), across)) {}

  int64_t size() const { return down_ * across_; }

  Block block(int64_t index) const {
    const Range down = even_part(rows_ / row_unit_, down_, index / across_);
    const Range across = even_part(ceil_div(cols_, col_unit), across_, index % across_);
    const bool is_lowest = index / across_ == down_ - 1;
    return {{down.begin * row_unit_, is_lowest ? rows_ : down.end * row_unit_},
            {across.begin * col_unit, std::min(cols_, across.end * col_unit)}};
  }

 private:
  static constexpr int64_t col_unit = 64;

  int64_t row_unit_;
  int64_t rows_;
  int64_t cols_;
  int64_t down_;
  int64_t across_;
};

// The blocks that are done soonest. Each packs its own operands, which favours few; but threads
// seldom run at one speed, and the others idle while the slowest ends its last, which favours many.
Grid grid_for_threads(const Matmul& op, int threads, bool on_squares) {
  // Of fetching and packing an element, in multiplications. A plain fp32 `a` is not packed.
  const double b_cost = on_squares ? 96 : 16;
  const double a_cost = op.transpose_a || op.a.dtype == DType::bf16 ? b_cost : 1;
  Grid best(op.out, 1, 1);
  double least = std::numeric_limits<double>::max();
  for (int rounds = 1; rounds <= (threads > 1 ? 16 : 0); rounds *= 2) {
    for (int down = 1; down <= rounds * threads; ++down) {
      const Grid grid(op.out, down, rounds * threads / down,
                      on_squares ? squares::side : vector_row_unit);
      const auto [rows, cols] = grid.block(0);
      const double cost = (static_cast<double>(ceil_div(grid.size(), threads)) + 0.25) *
                          (rows.size() + b_cost) * (cols.size() + a_cost);
      if (cost < least) {
        best = grid;
        least = cost;
      }
    }
  }
  return best;
}

void multiply_alone(const Kernels& kernels, Worker& worker, const Matmul& op) {
  if (op.out.dtype == DType::fp32) {
    kernels.multiply(op, worker.panels);
    return;
  }
  // A bf16 result is rounded once, so each block is first completed in fp32.
  const Grid grid(op.out, ceil_div(op.out.rows, 576), ceil_div(op.out.cols, 768));
  for (int64_t index = 0; index < grid.size(); ++index) {
    Matmul part = restricted(op, grid.block(index));
    const Tensor out = part.out;
    part.out =
        Tensor::dense(worker.staging.reserve<float>(out.size()), DType::fp32, out.rows, out.cols);
    kernels.multiply(part, worker.panels);
    kernels.copy(part.out, out);
  }
}

}  // namespace

void multiply(Team& team, const Matmul& op) {
  if (op.out.size() == 0) return;
  const int threads = team.threads_for(op.b.size() * ceil_div(op.out.rows, 16));
  const bool on_squares = suits_squares(team.method(), op);
  if (suits_onednn(team.method(), op)) {
    team.leader().onednn.multiply(op, threads);
    return;
  }
  const Grid grid = grid_for_threads(op, threads, on_squares);
  team.for_each(threads, grid.size(), [&](int64_t index, Worker& worker) {
    const Matmul part = restricted(op, grid.block(index));
    if (on_squares) {
      team.method().squares->multiply(team.method().unit, part, worker.panels);
    } else {
      multiply_alone(team.kernels(), worker, part);
    }
  });
}

void multiply_tiles(const Method& method, Worker& worker, const Matmul& op) {
  if (suits_onednn(method, op)) {
    worker.onednn.multiply(op, 1);
  } else {
    method.kernels->multiply_tiles(op);
  }
}

}  // namespace triax::runtime::cpu
