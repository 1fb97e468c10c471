// Chooses the kernel for a matrix product, and divides the result among threads.
#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "runtime/backends/cpu/operations.h"

namespace triax::runtime::cpu {
namespace {

constexpr int64_t vector_row_unit = 12;

// Blocks of the result, whose edges fall between the kernels' register tiles.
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

// What the choice of a grid needs to know about a kernel.
struct Tiling {
  int64_t row_unit;
  double pack_cost;  // of fetching and packing an element, in multiplications
};

// The grid that is done soonest. Each block packs its own operands, which favours few blocks. But
// threads seldom run at one speed and the others wait for the slowest, which favours many.
Grid grid_for_threads(const Matmul& op, int threads, Tiling tiling) {
  const double b_cost = tiling.pack_cost;
  // A plain fp32 `a` is not packed.
  const double a_cost = op.transpose_a || op.a.dtype == DType::bf16 ? b_cost : 1;
  Grid best(op.out, 1, 1);
  double least = std::numeric_limits<double>::max();
  for (int rounds = 1; rounds <= (threads > 1 ? 16 : 0); rounds *= 2) {
    for (int down = 1; down <= rounds * threads; ++down) {
      const Grid grid(op.out, down, rounds * threads / down, tiling.row_unit);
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

void run_general(const Method& method, Worker& worker, const Matmul& op) {
  const Kernels& kernels = *method.kernels;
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
    if (op.accumulate) kernels.copy(out, part.out);
    kernels.multiply(part, worker.panels);
    kernels.copy(part.out, out);
  }
}

bool suits_int8(const Method& method, const Matmul& op) {
  return op.in_int8 && method.uses_int8() && op.a.dtype == DType::bf16 && !op.b_scales &&
         op.depth() > 0 && op.depth() % hadamard_depth == 0;
}

void run_int8(const Method& method, Worker& worker, const Matmul& op) {
  method.integer->multiply_in_int8(op, worker.panels);
}

bool suits_int16(const Method& method, const Matmul& op) {
  return op.b_scales || (method.uses_int16 && op.a.dtype == DType::bf16 && op.depth() > 0);
}

void run_int16(const Method& method, Worker& worker, const Matmul& op) {
  method.integer->multiply(op, worker.panels);
}

bool suits_packed(const Method& method, const Matmul& op) {
  return method.packed != nullptr && op.a.dtype == DType::bf16 && op.depth() > 0;
}

void run_packed(const Method& method, Worker& worker, const Matmul& op) {
  method.packed->multiply(method.unit, op, worker.panels);
}

struct ProductKernel {
  bool (*accepts)(const Method&, const Matmul&);
  void (*run)(const Method&, Worker&, const Matmul& block);
  Tiling tiling;
};

// The first entry that accepts a product runs it. None asks for its rows or columns, so an element
// has the same bits in any batch.
constexpr std::array product_kernels = {
    ProductKernel{suits_int8, run_int8, {2 * panel_width, 96}},
    ProductKernel{suits_int16, run_int16, {2 * panel_width, 32}},
    ProductKernel{suits_packed, run_packed, {packed::side, 96}},
    ProductKernel{
        [](const Method&, const Matmul&) { return true; }, run_general, {vector_row_unit, 16}},
};

const ProductKernel& kernel_for(const Method& method, const Matmul& op) {
  return *std::ranges::find_if(
      product_kernels, [&](const ProductKernel& kernel) { return kernel.accepts(method, op); });
}

int64_t work_of(const Matmul& op) { return op.b.size() * ceil_div(op.out.rows, 16); }

}  // namespace

void multiply(ThreadPool& pool, const Matmul& op) {
  if (op.out.size() == 0) return;
  const int threads = pool.threads_for(work_of(op));
  const ProductKernel& kernel = kernel_for(pool.method(), op);
  const Grid grid = grid_for_threads(op, threads, kernel.tiling);
  pool.for_each(threads, grid.size(), [&](int64_t index, Worker& worker) {
    kernel.run(pool.method(), worker, restricted(op, grid.block(index)));
  });
}

// The threads take the products in one queue, the largest first. A product is cut up only if the
// work from it on could not keep them all busy, since each block packs its own operands.
void multiply(ThreadPool& pool, const GroupedMatmul& op) {
  std::vector<Matmul> products;
  int64_t left = 0;
  for (int64_t index = 0; index < op.groups(); ++index) {
    const Matmul product = op.group(index);
    if (product.out.size() == 0 || (product.accumulate && product.depth() == 0)) continue;
    left += work_of(products.emplace_back(product));
  }
  std::ranges::sort(products, std::greater(), work_of);
  const int threads = pool.threads_for(left);
  std::vector<std::pair<const ProductKernel*, Matmul>> blocks;
  for (const Matmul& product : products) {
    const ProductKernel& kernel = kernel_for(pool.method(), product);
    const bool stays_whole = 2 * left >= 3 * work_of(product) * threads;
    const Grid grid = grid_for_threads(product, stays_whole ? 1 : threads, kernel.tiling);
    for (int64_t index = 0; index < grid.size(); ++index) {
      blocks.emplace_back(&kernel, restricted(product, grid.block(index)));
    }
    left -= work_of(product);
  }
  pool.for_each(threads, std::ssize(blocks), [&](int64_t index, Worker& worker) {
    blocks[index].first->run(pool.method(), worker, blocks[index].second);
  });
}

}  // namespace triax::runtime::cpu
