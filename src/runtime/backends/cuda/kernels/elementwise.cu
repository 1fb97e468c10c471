// The operations in which a thread reads a pack of each operand, and writes one in the same place.
#include <numbers>

#include "runtime/backends/cuda/kernels/launch.cuh"
#include "runtime/backends/cuda/kernels/nonlinearity.cuh"

namespace triax::runtime::cuda {
namespace {

template <typename Body>
struct EachPack {
  Body body;
  int64_t rows;
  int64_t packs;  // in a row

  __device__ void operator()() const {
    const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index < rows * packs) body(index / packs, index % packs * pack_size);
  }
};

// Calls body(row, col) for the first column of every pack.
template <typename Body>
void for_each_pack(int64_t rows, int64_t cols, const Body& body, const Queue& queue) {
  const int64_t packs = ceil_div(cols, pack_size);
  launch(EachPack<Body>{body, rows, packs}, {ceil_div(rows * packs, most_threads)}, queue);
}

// A thread fetches all of its packs before it uses any.
template <typename Body, typename Reader, int count>
struct MapPacks {
  using Inputs = Fetched<Reader, count>;
  static constexpr int per_thread = Inputs::per_thread;

  Body body;
  Tensor in[count];
  int64_t rows;
  int64_t packs;  // in a row

  __device__ void operator()() const {
    const int64_t first = int64_t{blockIdx.x} * per_thread * most_threads + threadIdx.x;
    Inputs inputs[per_thread] = {};
    int64_t row[per_thread];
    int64_t col[per_thread];
    unrolled<per_thread>([&](int i) {
      const int64_t index = first + i * most_threads;
      row[i] = index / packs;
      col[i] = index % packs * pack_size;
      if (row[i] < rows) inputs[i].fetch(in, row[i], col[i]);
    });
    unrolled<per_thread>([&](int i) {
      if (row[i] < rows) body(row[i], col[i], inputs[i]);
    });
  }
};

// Calls body(row, col, x) for every pack of `shape`, where x[i] is that pack of inputs[i].
template <typename Body, int count>
void map_packs(const Tensor& shape, const Tensor (&inputs)[count], const Body& body,
               const Queue& queue) {
  with_reader(inputs, [&]<typename Reader>(Reader) {
    MapPacks<Body, Reader, count> kernel{body, {}, shape.rows, ceil_div(shape.cols, pack_size)};
    std::copy_n(inputs, count, kernel.in);
    launch(kernel, {ceil_div(shape.rows * kernel.packs, kernel.per_thread * most_threads)}, queue);
  });
}

struct CopyPack {
  Tensor out;

  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    store(out, row, col, in[0]);
  }
};

struct AddPack {
  Tensor out;

  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    const Pack a = in[0];
    const Pack b = in[1];
    store(out, row, col, pack_of([&](int i) { return a[i] + b[i]; }));
  }
};

struct SumPack {
  Tensor terms[most_sum_terms];
  int count;
  Tensor out;

  __device__ void operator()(int64_t row, int64_t col) const {
    Pack total = load(terms[0], row, col);
    for (int index = 1; index < count; ++index) {
      const Pack term = load(terms[index], row, col);
      unrolled([&](int i) { total[i] += term[i]; });
    }
    store(out, row, col, total);
  }
};

struct ScaledSumPack : ScaledSum {
  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    const float norm = a_squares ? fmaxf(sqrtf(at<float>(a_squares, 0, 0)), least_norm) : 1;
    const float factor = a_factor / norm;
    const Pack x = in[0];
    const Pack y = in[1];
    store(out, row, col, pack_of([&](int i) { return factor * x[i] + b_factor * y[i]; }));
  }
};

template <bool gated>
struct ActivationPack : Activation {
  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& fetched) const {
    Pack y = activated(function, fetched[0]);
    if constexpr (gated) {
      const Pack factor = fetched[1];
      unrolled([&](int i) { y[i] *= factor[i]; });
    }
    store(out, row, col, y);
  }
};

template <bool gated>
struct ActivationBackwardPack : ActivationBackward {
  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& fetched) const {
    const Pack x = fetched[0];
    const Pack d = fetched[1];
    Pack d_x = activation_gradient(function, x, d);
    if constexpr (gated) {
      const Pack factor = fetched[2];
      const Pack y = activated(function, x);
      unrolled([&](int i) { d_x[i] *= factor[i]; });
      store(d_up, row, col, pack_of([&](int i) { return d[i] * y[i]; }));
    }
    store(d_in, row, col, d_x);
  }
};

struct SoftCapPack : SoftCap {
  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    const Pack x = in[0];
    store(values, row, col, pack_of([&](int i) { return soft_cap(x[i], cap); }));
  }
};

// A thread turns one pack of pairs in a few heads, which share the sines.
struct RotaryPack {
  static constexpr int64_t heads_per_thread = 4;

  Tensor values;
  Tensor positions;
  double turns[most_head_size / 2];  // of each pair, for one position
  int64_t half;
  int64_t head_size;
  float factor;
  int64_t heads;
  int64_t head_groups;

  __device__ void operator()(int64_t item, int64_t col) const {
    const int64_t row = item / head_groups;
    const int32_t position = at<int32_t>(positions, 0, row);
    Pack sine;
    Pack cosine;
    unrolled([&](int i) {
      const double angle = position * turns[col + i];
      sincospif(static_cast<float>(2 * (angle - rint(angle))), &sine[i], &cosine[i]);
      sine[i] *= factor;
      cosine[i] *= factor;
    });
    const int64_t first = item % head_groups * heads_per_thread;
    for (int64_t head = first; head < first + heads_per_thread && head < heads; ++head) {
      const Tensor left = values.slice_cols(head * head_size, half);
      const Tensor right = values.slice_cols(head * head_size + half, half);
      const Pack x = load(left, row, col);
      const Pack y = load(right, row, col);
      store(left, row, col, pack_of([&](int i) { return x[i] * cosine[i] - y[i] * sine[i]; }));
      store(right, row, col, pack_of([&](int i) { return y[i] * cosine[i] + x[i] * sine[i]; }));
    }
  }
};

struct AddBranchPack : AddBranch {
  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    Pack sum = in[0];
    const Pack offset = in[1];
    const Pack stream = in[2];
    unrolled([&](int i) { sum[i] += offset[i]; });
    if (dropout.probability > 0) {
      const float factor = 1 / (1 - dropout.probability);
      unrolled([&](int i) { sum[i] *= dropout.keeps(row, col + i) ? factor : 0; });
    }
    store(out, row, col, pack_of([&](int i) { return stream[i] + sum[i]; }));
  }
};

struct EmbeddingPack : Embedding {
  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t id = at<int32_t>(ids, 0, row) - first_id;
    const Pack found = id >= 0 && id < table.rows ? load(table, id, col) : Pack{};
    const Pack before = accumulate ? load(out, row, col) : Pack{};
    store(out, row, col, pack_of([&](int i) { return before[i] + found[i]; }));
  }
};

struct AdamWPack {
  AdamW op;
  // The operation's settings, rounded to fp32 on the host.
  float beta1;
  float beta2;
  float share1;  // 1 - beta1
  float share2;
  float step_size;
  float root_correction;
  float epsilon;
  float decay;

  template <typename Inputs>
  __device__ void operator()(int64_t row, int64_t col, const Inputs& in) const {
    const Pack gradient = in[0];
    Pack master = in[1];
    Pack mean = in[2];
    Pack square = in[3];
    unrolled([&](int i) {
      const float g = gradient[i] * op.gradient_scale;
      mean[i] = beta1 * mean[i] + share1 * g;
      square[i] = beta2 * square[i] + share2 * g * g;
      const float size = sqrtf(square[i]) * root_correction + epsilon;
      master[i] = master[i] * decay - step_size * mean[i] / size;
    });
    store(op.master, row, col, master);
    store(op.moment1, row, col, mean);
    store(op.moment2, row, col, square);
    if (op.rounded) store(op.rounded, row, col, master);
  }
};

}  // namespace

void enqueue(const Zero& op, const Queue& queue) {
  if (op.out.size() > 0 && op.out.is_dense()) {
    check(cudaMemsetAsync(op.out.data, 0, op.out.bytes(), queue.stream), "clearing memory");
  } else {
    map_packs(op.out, {Tensor()}, CopyPack{op.out}, queue);
  }
}

void enqueue(const Copy& op, const Queue& queue) {
  if (op.in.size() > 0 && op.in.dtype == op.out.dtype && op.in.is_dense() && op.out.is_dense()) {
    check(cudaMemcpyAsync(op.out.data, op.in.data, op.in.bytes(), cudaMemcpyDeviceToDevice,
                          queue.stream),
          "copying memory");
  } else {
    map_packs(op.out, {op.in}, CopyPack{op.out}, queue);
  }
}

void enqueue(const Sum& op, const Queue& queue) {
  if (op.terms.size() == 2)
    return map_packs(op.out, {op.terms[0], op.terms[1]}, AddPack{op.out}, queue);
  require(std::ssize(op.terms) <= most_sum_terms, "at most 64 thread ranks in a group");
  SumPack body{.count = static_cast<int>(op.terms.size()), .out = op.out};
  std::copy(op.terms.begin(), op.terms.end(), body.terms);
  for_each_pack(op.out.rows, op.out.cols, body, queue);
}

void enqueue(const ScaledSum& op, const Queue& queue) {
  map_packs(op.out, {op.a, op.b}, ScaledSumPack{op}, queue);
}

void enqueue(const Activation& op, const Queue& queue) {
  if (op.up) return map_packs(op.in, {op.in, op.up}, ActivationPack<true>{op}, queue);
  map_packs(op.in, {op.in}, ActivationPack<false>{op}, queue);
}

void enqueue(const ActivationBackward& op, const Queue& queue) {
  if (op.d_bias) return enqueue_with_bias(op, queue);
  if (op.up)
    return map_packs(op.in, {op.in, op.d_out, op.up}, ActivationBackwardPack<true>{op}, queue);
  map_packs(op.in, {op.in, op.d_out}, ActivationBackwardPack<false>{op}, queue);
}

void enqueue(const SoftCap& op, const Queue& queue) {
  map_packs(op.values, {op.values}, SoftCapPack{op}, queue);
}

void enqueue(const Rotary& op, const Queue& queue) {
  const int64_t half = std::ssize(op.frequencies);
  require(2 * half <= most_head_size, "attention heads of at most 256 columns");
  const int64_t heads = op.values.cols / op.head_size;
  RotaryPack body{.values = op.values,
                  .positions = op.positions,
                  .half = half,
                  .head_size = op.head_size,
                  .factor = op.factor,
                  .heads = heads,
                  .head_groups = ceil_div(heads, RotaryPack::heads_per_thread)};
  for (int64_t i = 0; i < half; ++i) {
    body.turns[i] = op.frequencies[i] / ((op.backward ? -2 : 2) * std::numbers::pi);
  }
  for_each_pack(op.values.rows * body.head_groups, half, body, queue);
}

void enqueue(const AddBranch& op, const Queue& queue) {
  Tensor bias = op.bias;
  bias.stride = 0;
  map_packs(op.out, {op.branch, bias, op.residual}, AddBranchPack{op}, queue);
}

void enqueue(const Embedding& op, const Queue& queue) {
  for_each_pack(op.out.rows, op.out.cols, EmbeddingPack{op}, queue);
}

void enqueue(const AdamW& op, const Queue& queue) {
  const auto step = static_cast<double>(op.step);
  const AdamWPack body{
      .op = op,
      .beta1 = static_cast<float>(op.beta1),
      .beta2 = static_cast<float>(op.beta2),
      .share1 = static_cast<float>(1 - op.beta1),
      .share2 = static_cast<float>(1 - op.beta2),
      .step_size = static_cast<float>(op.lr / (1 - std::pow(op.beta1, step))),
      .root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(op.beta2, step))),
      .epsilon = static_cast<float>(op.epsilon),
      .decay = static_cast<float>(1 - op.lr * op.weight_decay)};
  map_packs(op.master, {op.gradient, op.master, op.moment1, op.moment2}, body, queue);
}

}  // namespace triax::runtime::cuda
