// The operations that add along rows or down columns: norms, and the gradients of vectors and
// tables.
#include "runtime/backends/cuda/kernels/launch.cuh"

namespace triax::runtime::cuda {
namespace {

// Sums down the columns of `Terms::count` matrices at once. A block takes a warp's width of packs
// and one part of the rows, which its warps share, and writes that part's row of each `out`.
template <typename Terms>
struct ColumnSums {
  static constexpr int warps = most_threads / warp_size;
  static constexpr int width = warp_size * pack_size;
  static constexpr int shared_bytes = most_threads * sizeof(Pack);

  Terms terms;
  int64_t rows;
  Tensor out[Terms::count];  // [parts, cols]; all but the first are optional
  bool accumulate;

  __device__ void operator()() const {
    const int64_t parts = out[0].rows;
    const int64_t part = blockIdx.x % parts;
    const int64_t col = blockIdx.x / parts * width + threadIdx.x % warp_size * pack_size;
    const int warp = threadIdx.x / warp_size;
    const bool has_columns = col < out[0].cols;
    Pack sums[Terms::count] = {};
    if (has_columns) {
#pragma unroll 4
      for (int64_t row = part * warps + warp; row < rows; row += parts * warps) {
        terms.add(row, col, sums);
      }
    }
    unrolled<Terms::count>([&](int index) {
      shared<Pack>()[threadIdx.x] = sums[index];
      __syncthreads();
      if (warp == 0 && has_columns && out[index]) finish(out[index], part, col);
      __syncthreads();
    });
  }

  __device__ void finish(const Tensor& to, int64_t part, int64_t col) const {
    Pack total{};
    for (int warp = 0; warp < warps; ++warp) {
      const Pack sum = shared<Pack>()[warp * warp_size + threadIdx.x];
      unrolled([&](int i) { total[i] += sum[i]; });
    }
    const Pack before = accumulate ? load(to, part, col) : Pack{};
    store(to, part, col, pack_of([&](int i) { return before[i] + total[i]; }));
  }

  void run(const Queue& queue) const {
    const int64_t blocks = out[0].rows * ceil_div(out[0].cols, width);
    launch(*this, {blocks, most_threads, shared_bytes}, queue);
  }
};

struct PlainTerms {
  static constexpr int count = 1;
  Tensor in;

  __device__ void add(int64_t row, int64_t col, Pack* sums) const {
    const Pack term = load(in, row, col);
    unrolled([&](int i) { sums[0][i] += term[i]; });
  }
};

// Sums `rows` rows of terms into the vectors `out`: in parts that fill the GPU, and then the parts.
template <typename Terms>
void sum_columns(const Terms& terms, int64_t rows, const Tensor (&out)[Terms::count],
                 bool accumulate, const Queue& queue) {
  const int64_t parts = std::clamp<int64_t>(rows / 64, 1, 256);
  ColumnSums<Terms> first{terms, rows, {}, accumulate && parts == 1};
  std::copy_n(out, Terms::count, first.out);
  if (parts == 1) return first.run(queue);

  const int64_t stride = round_up(out[0].cols, pack_size);
  const Tensor partial = queue.scratch.take_fp32(Terms::count * parts, stride);
  for (int i = 0; i < Terms::count; ++i) {
    if (out[i]) first.out[i] = partial.slice_rows(i * parts, parts).slice_cols(0, out[i].cols);
  }
  first.run(queue);
  for (int i = 0; i < Terms::count; ++i) {
    if (out[i]) ColumnSums<PlainTerms>{{first.out[i]}, parts, {out[i]}, accumulate}.run(queue);
  }
}

struct NormRow : Norm {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    float mean = 0;
    if (bias) {
      for_own_packs(in.cols, [&](int64_t col) {
        const Pack x = load(in, row, col);
        unrolled([&](int i) { mean += x[i]; });
      });
      mean = across_block(mean, Plus()) / in.cols;
    }
    float squares = 0;
    for_own_packs(in.cols, [&](int64_t col) {
      const Pack x = load(in, row, col, mean);
      unrolled([&](int i) { squares += (x[i] - mean) * (x[i] - mean); });
    });
    const float scale = rsqrtf(across_block(squares, Plus()) / in.cols + epsilon);
    if (threadIdx.x == 0) {
      at<float>(statistics, row, 0) = mean;
      at<float>(statistics, row, 1) = scale;
    }
    for_own_packs(in.cols, [&](int64_t col) {
      const Pack x = load(in, row, col);
      const Pack g = load(gain, 0, col);
      const Pack b = load_or_zero(bias, 0, col);
      store(out, row, col, pack_of([&](int i) { return (x[i] - mean) * scale * g[i] + b[i]; }));
    });
  }
};

__device__ Pack normalized(const NormBackward& op, int64_t row, int64_t col) {
  const float mean = at<float>(op.statistics, row, 0);
  const float scale = at<float>(op.statistics, row, 1);
  const Pack x = load(op.in, row, col);
  return pack_of([&](int i) { return (x[i] - mean) * scale; });
}

// The terms of the gradients of a norm's gain and bias.
struct NormTerms : NormBackward {
  static constexpr int count = 2;

  __device__ void add(int64_t row, int64_t col, Pack* sums) const {
    const Pack x = normalized(*this, row, col);
    const Pack d = load(d_out, row, col);
    unrolled([&](int i) {
      sums[0][i] += d[i] * x[i];
      sums[1][i] += d[i];
    });
  }
};

struct NormBackwardRow : NormBackward {
  __device__ Pack d_normalized(int64_t row, int64_t col) const {
    const Pack d = load(d_out, row, col);
    const Pack g = load(gain, 0, col);
    return pack_of([&](int i) { return d[i] * g[i]; });
  }

  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    float mean = 0;
    float along_x = 0;
    for_own_packs(in.cols, [&](int64_t col) {
      const Pack x = normalized(*this, row, col);
      const Pack d_x = d_normalized(row, col);
      unrolled([&](int i) {
        mean += d_x[i];
        along_x += d_x[i] * x[i];
      });
    });
    mean = d_bias ? across_block(mean, Plus()) / in.cols : 0;
    along_x = across_block(along_x, Plus()) / in.cols;
    const float scale = at<float>(statistics, row, 1);
    for_own_packs(in.cols, [&](int64_t col) {
      const Pack x = normalized(*this, row, col);
      const Pack d_x = d_normalized(row, col);
      const Pack bypass = load_or_zero(d_residual, row, col);
      store(d_in, row, col,
            pack_of([&](int i) { return (d_x[i] - mean - x[i] * along_x) * scale + bypass[i]; }));
    });
  }
};

struct SquaresOfParts {
  Tensor in;
  double* of_block;

  __device__ void operator()() const {
    const int64_t step = int64_t{gridDim.x} * blockDim.x * pack_size;
    double total = 0;
    for (int64_t col = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * pack_size; col < in.cols;
         col += step) {
      const Pack x = load(in, 0, col);
      float squares = 0;
      unrolled([&](int i) { squares += x[i] * x[i]; });
      total += squares;
    }
    total = across_block(total, Plus());
    if (threadIdx.x == 0) of_block[blockIdx.x] = total;
  }
};

struct TotalOfParts {
  const double* parts;
  int64_t count;
  Tensor out;

  __device__ void operator()() const {
    double total = 0;
    for (int64_t i = threadIdx.x; i < count; i += warp_size) total += parts[i];
    total = across_lanes(total, Plus());
    if (threadIdx.x == 0) at<float>(out, 0, 0) = static_cast<float>(total);
  }
};

// A block for each row. The block of an id's first row adds all of the id's rows, in order.
struct EmbeddingBackwardRow : EmbeddingBackward {
  // Every block reads all the ids, so longer batches go in runs of this many.
  static constexpr int64_t most_rows = 8192;
  static constexpr int shared_bytes = most_rows / 8;

  __device__ void operator()() const {
    const int own = blockIdx.x;
    const int32_t id = at<int32_t>(ids, 0, own);
    if (id < first_id || id >= first_id + d_table.rows) return;
    bool repeats = false;
    for (int row = threadIdx.x; row < own; row += blockDim.x) {
      repeats |= at<int32_t>(ids, 0, row) == id;
    }
    if (__syncthreads_or(repeats) != 0) return;

    const Range words{own / warp_size, ceil_div(ids.cols, warp_size)};
    mark_rows(id, words);
    for_own_packs(d_out.cols, [&](int64_t col) {
      Pack total = load(d_table, id - first_id, col);
      for (int64_t word = words.begin; word < words.end; ++word) {
        for (uint32_t bits = shared<uint32_t>()[word]; bits != 0; bits &= bits - 1) {
          const Pack term = load(d_out, word * warp_size + __ffs(bits) - 1, col);
          unrolled([&](int i) { total[i] += term[i]; });
        }
      }
      store(d_table, id - first_id, col, total);
    });
  }

  // Leaves a bit for each row in shared memory: whether it has this id.
  __device__ void mark_rows(int32_t id, Range words) const {
    const int lane = threadIdx.x % warp_size;
    for (int64_t word = words.begin + threadIdx.x / warp_size; word < words.end;
         word += blockDim.x / warp_size) {
      const int64_t row = word * warp_size + lane;
      const uint32_t bits =
          __ballot_sync(whole_warp, row < ids.cols && at<int32_t>(ids, 0, row) == id);
      if (lane == 0) shared<uint32_t>()[word] = bits;
    }
    __syncthreads();
  }
};

}  // namespace

void enqueue(const Norm& op, const Queue& queue) {
  launch(NormRow{op}, block_per_row(op.in), queue);
}

void enqueue(const NormBackward& op, const Queue& queue) {
  // First, since d_in may replace d_out.
  sum_columns(NormTerms{op}, op.in.rows, {op.d_gain, op.d_bias}, false, queue);
  launch(NormBackwardRow{op}, block_per_row(op.in), queue);
}

void enqueue(const SumRows& op, const Queue& queue) {
  sum_columns(PlainTerms{op.in}, op.in.rows, {op.out}, true, queue);
}

void enqueue(const SumOfSquares& op, const Queue& queue) {
  const int64_t blocks = std::min<int64_t>(ceil_div(op.in.cols, most_threads * pack_size), 1024);
  auto* parts = reinterpret_cast<double*>(queue.scratch.take(blocks * sizeof(double)));
  launch(SquaresOfParts{op.in, parts}, {blocks, most_threads, block_reduction_bytes}, queue);
  launch(TotalOfParts{parts, blocks, op.out}, {1, warp_size}, queue);
}

void enqueue(const EmbeddingBackward& op, const Queue& queue) {
  using Kernel = EmbeddingBackwardRow;
  for (int64_t first = 0; first < op.d_out.rows; first += Kernel::most_rows) {
    const int64_t rows = std::min(op.d_out.rows - first, int64_t{Kernel::most_rows});
    Kernel kernel{op};
    kernel.ids = op.ids.slice_cols(first, rows);
    kernel.d_out = op.d_out.slice_rows(first, rows);
    launch(kernel, {rows, block_per_row(op.d_out).threads, Kernel::shared_bytes}, queue);
  }
}

}  // namespace triax::runtime::cuda
