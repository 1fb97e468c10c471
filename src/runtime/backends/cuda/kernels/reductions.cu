// The operations that add along rows or down columns: norms, and the gradients of vectors and
// tables.
#include "runtime/backends/cuda/kernels/launch.cuh"
#include "runtime/backends/cuda/kernels/nonlinearity.cuh"

namespace triax::runtime::cuda {
namespace {

// Sums down the columns of `Terms::count` matrices at once. A block takes a warp's width of packs
// and one part of the rows, which its warps share, and writes that part's row of each `out`.
template <typename Terms, typename Reader>
struct ColumnSums {
  using Inputs = Fetched<Reader, Terms::inputs>;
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
    if (has_columns) add_rows({part * warps + warp, rows}, parts * warps, col, sums);
    unrolled<Terms::count>([&](int index) {
      shared<Pack>()[threadIdx.x] = sums[index];
      __syncthreads();
      if (warp == 0 && has_columns && out[index]) finish(out[index], part, col);
      __syncthreads();
    });
  }

  __device__ void add_rows(Range own, int64_t step, int64_t col, Pack* sums) const {
    for (int64_t row = own.begin; row < own.end; row += Inputs::per_thread * step) {
      Inputs inputs[Inputs::per_thread] = {};
      unrolled<Inputs::per_thread>([&](int i) {
        if (row + i * step < own.end) inputs[i].fetch(terms.in, row + i * step, col);
      });
      unrolled<Inputs::per_thread>([&](int i) {
        if (row + i * step < own.end) terms.add(row + i * step, col, inputs[i], sums);
      });
    }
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
};

template <typename Terms>
void launch_sums(const Terms& terms, int64_t rows, const Tensor (&out)[Terms::count],
                 bool accumulate, const Queue& queue) {
  with_reader(terms.in, [&]<typename Reader>(Reader) {
    ColumnSums<Terms, Reader> kernel{terms, rows, {}, accumulate};
    std::copy_n(out, Terms::count, kernel.out);
    launch(kernel,
           {out[0].rows * ceil_div(out[0].cols, kernel.width), most_threads, kernel.shared_bytes},
           queue);
  });
}

template <int matrices>
struct PlainTerms {
  static constexpr int count = matrices;
  static constexpr int inputs = matrices;
  Tensor in[inputs];

  template <typename Inputs>
  __device__ void add(int64_t /*row*/, int64_t /*col*/, const Inputs& fetched, Pack* sums) const {
    unrolled<count>([&](int index) {
      const Pack term = fetched[index];
      unrolled([&](int i) { sums[index][i] += term[i]; });
    });
  }
};

// In the scratch, a matrix of `parts` rows for each vector of `out` that is present.
template <int count>
PlainTerms<count> take_partial_sums(int64_t parts, const Tensor (&out)[count], const Queue& queue) {
  const Tensor all = queue.scratch.take_fp32(count * parts, round_up(out[0].cols, pack_size));
  PlainTerms<count> partial;
  for (int i = 0; i < count; ++i) {
    if (out[i]) partial.in[i] = all.slice_rows(i * parts, parts).slice_cols(0, out[i].cols);
  }
  return partial;
}

// Sums `rows` rows of terms into the vectors `out`: in parts that fill the GPU, and then the parts.
template <typename Terms>
void sum_columns(const Terms& terms, int64_t rows, const Tensor (&out)[Terms::count],
                 bool accumulate, const Queue& queue) {
  const int64_t parts = std::clamp<int64_t>(rows / 64, 1, 256);
  if (parts == 1) return launch_sums(terms, rows, out, accumulate, queue);
  const PlainTerms<Terms::count> partial = take_partial_sums(parts, out, queue);
  launch_sums(terms, rows, partial.in, false, queue);
  launch_sums(partial, parts, out, accumulate, queue);
}

// Writes the activation's gradient on the way.
struct ActivationTerms {
  static constexpr int count = 1;
  static constexpr int inputs = 2;
  Tensor in[inputs];  // the activation's input, and its output's gradient
  Tensor d_in;
  Nonlinearity function;

  template <typename Inputs>
  __device__ void add(int64_t row, int64_t col, const Inputs& fetched, Pack* sums) const {
    const Pack gradient = activation_gradient(function, fetched[0], fetched[1]);
    store(d_in, row, col, gradient);
    unrolled([&](int i) { sums[0][i] += gradient[i]; });
  }
};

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

__device__ Pack normalized(const Pack& x, const Tensor& statistics, int64_t row) {
  const float mean = at<float>(statistics, row, 0);
  const float scale = at<float>(statistics, row, 1);
  return pack_of([&](int i) { return (x[i] - mean) * scale; });
}

// The terms of the gradients of a norm's gain and bias, from its normalised input.
__device__ void add_norm_terms(const Pack& x, const Pack& d_out, Pack* sums) {
  unrolled([&](int i) {
    sums[0][i] += d_out[i] * x[i];
    sums[1][i] += d_out[i];
  });
}

// The two sums along a row that the gradient of a norm's input needs.
struct RowSums {
  float mean = 0;
  float along_x = 0;

  __device__ void add(const Pack& x, const Pack& d_out, const Pack& gain) {
    unrolled([&](int i) {
      mean += d_out[i] * gain[i];
      along_x += d_out[i] * gain[i] * x[i];
    });
  }

  // Collective over the block.
  __device__ void finish(const NormBackward& op) {
    mean = op.d_bias ? across_block(mean, Plus()) / op.in.cols : 0;
    along_x = across_block(along_x, Plus()) / op.in.cols;
  }

  __device__ Pack gradient(const Pack& x, const Pack& d_out, const Pack& gain, float scale,
                           const Pack& bypass) const {
    return pack_of(
        [&](int i) { return (d_out[i] * gain[i] - mean - x[i] * along_x) * scale + bypass[i]; });
  }
};

// Reads its inputs once. A thread keeps one pack of columns through all of its block's rows.
template <typename Reader>
struct NormBackwardOnePass : NormBackward {
  static constexpr int widest_block = 512;

  Tensor inputs[3];       // in, d_out and d_residual
  PlainTerms<2> partial;  // a row for each block

  __device__ void operator()() const {
    const int64_t col = threadIdx.x * pack_size;
    const bool has_columns = col < in.cols;
    const Pack g = has_columns ? load(gain, 0, col) : Pack{};
    Pack sums[2] = {};
    for (int64_t row = blockIdx.x; row < in.rows; row += gridDim.x) {
      Fetched<Reader, 3> own{};
      if (has_columns) own.fetch(inputs, row, col);
      const Pack x = normalized(own[0], statistics, row);
      const Pack d = own[1];
      add_norm_terms(x, d, sums);
      RowSums along;
      along.add(x, d, g);
      along.finish(*this);
      if (has_columns)
        store(d_in, row, col, along.gradient(x, d, g, at<float>(statistics, row, 1), own[2]));
    }
    unrolled<2>([&](int i) {
      if (has_columns && partial.in[i]) store(partial.in[i], blockIdx.x, col, sums[i]);
    });
  }
};

// Rows too wide for one pass take the next two.
struct NormTerms {
  static constexpr int count = 2;
  static constexpr int inputs = 2;
  Tensor in[inputs];  // the norm's input, and its output's gradient
  Tensor statistics;

  template <typename Inputs>
  __device__ void add(int64_t row, int64_t /*col*/, const Inputs& fetched, Pack* sums) const {
    add_norm_terms(normalized(fetched[0], statistics, row), fetched[1], sums);
  }
};

struct NormBackwardRow : NormBackward {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    const auto x = [&](int64_t col) { return normalized(load(in, row, col), statistics, row); };
    RowSums along;
    for_own_packs(in.cols, [&](int64_t col) {
      along.add(x(col), load(d_out, row, col), load(gain, 0, col));
    });
    along.finish(*this);
    for_own_packs(in.cols, [&](int64_t col) {
      store(d_in, row, col,
            along.gradient(x(col), load(d_out, row, col), load(gain, 0, col),
                           at<float>(statistics, row, 1), load_or_zero(d_residual, row, col)));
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
  constexpr int widest = NormBackwardOnePass<AnyReader>::widest_block;
  const Tensor vectors[] = {op.d_gain, op.d_bias};
  if (op.in.cols > widest * pack_size) {
    // First, since d_in may replace d_out.
    sum_columns(NormTerms{{op.in, op.d_out}, op.statistics}, op.in.rows, vectors, false, queue);
    return launch(NormBackwardRow{op}, block_per_row(op.in), queue);
  }
  Grid grid = block_per_row(op.in, widest);
  grid.blocks = std::clamp<int64_t>(op.in.rows / 8, 1, 1024);
  const PlainTerms<2> partial = take_partial_sums(grid.blocks, vectors, queue);
  const Tensor inputs[] = {op.in, op.d_out, op.d_residual};
  with_reader(inputs, [&]<typename Reader>(Reader) {
    launch(NormBackwardOnePass<Reader>{op, {op.in, op.d_out, op.d_residual}, partial}, grid, queue);
  });
  launch_sums(partial, grid.blocks, vectors, false, queue);
}

void enqueue(const SumRows& op, const Queue& queue) {
  sum_columns(PlainTerms<1>{{op.in}}, op.in.rows, {op.out}, true, queue);
}

void enqueue_with_bias(const ActivationBackward& op, const Queue& queue) {
  sum_columns(ActivationTerms{{op.in, op.d_out}, op.d_in, op.function}, op.in.rows, {op.d_bias},
              false, queue);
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
