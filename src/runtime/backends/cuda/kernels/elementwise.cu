// The operations in which a thread reads one pack of each operand and writes one.
#include <numbers>

#include "runtime/backends/cuda/kernels/launch.cuh"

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

struct ZeroPack : Zero {
  __device__ void operator()(int64_t row, int64_t col) const { store(out, row, col, {}); }
};

struct CopyPack : Copy {
  __device__ void operator()(int64_t row, int64_t col) const {
    store(out, row, col, load(in, row, col));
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

__device__ float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

// (1 + tanh(u)) / 2 is sigmoid(2u).
constexpr float gelu_scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr float gelu_cubic = 0.044715F;

__device__ float gelu_gate(float x) { return sigmoid(gelu_scale * x * (1 + gelu_cubic * x * x)); }

struct ActivationPack : Activation {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack x = load(in, row, col);
    store(out, row, col, pack_of([&](int i) { return x[i] * gelu_gate(x[i]); }));
  }
};

struct ActivationBackwardPack : ActivationBackward {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack x = load(in, row, col);
    const Pack d = load(d_out, row, col);
    store(d_in, row, col, pack_of([&](int i) {
            const float gate = gelu_gate(x[i]);
            const float slope = gelu_scale * (1 + 3 * gelu_cubic * x[i] * x[i]);
            return d[i] * gate * (1 + x[i] * (1 - gate) * slope);
          }));
  }
};

struct SwiGluPack : SwiGlu {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack g = load(gate, row, col);
    const Pack u = load(up, row, col);
    store(out, row, col, pack_of([&](int i) { return g[i] * sigmoid(g[i]) * u[i]; }));
  }
};

struct SwiGluBackwardPack : SwiGluBackward {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack g = load(gate, row, col);
    const Pack u = load(up, row, col);
    const Pack d = load(d_out, row, col);
    const Pack s = pack_of([&](int i) { return sigmoid(g[i]); });
    store(d_gate, row, col,
          pack_of([&](int i) { return d[i] * u[i] * s[i] * (1 + g[i] * (1 - s[i])); }));
    store(d_up, row, col, pack_of([&](int i) { return d[i] * g[i] * s[i]; }));
  }
};

// A thread turns one pack of pairs in a few heads, which share the sines.
struct RotaryPack {
  static constexpr int64_t heads_per_thread = 4;

  Tensor values;
  Tensor positions;
  double turns[most_head_size / 2];  // of each pair, for one position
  int64_t half;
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
    });
    const int64_t first = item % head_groups * heads_per_thread;
    for (int64_t head = first; head < first + heads_per_thread && head < heads; ++head) {
      const Tensor left = values.slice_cols(2 * head * half, half);
      const Tensor right = values.slice_cols((2 * head + 1) * half, half);
      const Pack x = load(left, row, col);
      const Pack y = load(right, row, col);
      store(left, row, col, pack_of([&](int i) { return x[i] * cosine[i] - y[i] * sine[i]; }));
      store(right, row, col, pack_of([&](int i) { return y[i] * cosine[i] + x[i] * sine[i]; }));
    }
  }
};

struct AddBranchPack : AddBranch {
  __device__ void operator()(int64_t row, int64_t col) const {
    Pack sum = load(branch, row, col);
    const Pack offset = load_or_zero(bias, 0, col);
    const Pack stream = load_or_zero(residual, row, col);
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

  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack gradient = load(op.gradient, row, col);
    Pack master = load(op.master, row, col);
    Pack mean = load(op.moment1, row, col);
    Pack square = load(op.moment2, row, col);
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
    for_each_pack(op.out.rows, op.out.cols, ZeroPack{op}, queue);
  }
}

void enqueue(const Copy& op, const Queue& queue) {
  if (op.in.size() > 0 && op.in.dtype == op.out.dtype && op.in.is_dense() && op.out.is_dense()) {
    check(cudaMemcpyAsync(op.out.data, op.in.data, op.in.bytes(), cudaMemcpyDeviceToDevice,
                          queue.stream),
          "copying memory");
  } else {
    for_each_pack(op.in.rows, op.in.cols, CopyPack{op}, queue);
  }
}

void enqueue(const Sum& op, const Queue& queue) {
  require(std::ssize(op.terms) <= most_sum_terms, "at most 64 thread ranks in a group");
  SumPack body{.count = static_cast<int>(op.terms.size()), .out = op.out};
  std::copy(op.terms.begin(), op.terms.end(), body.terms);
  for_each_pack(op.out.rows, op.out.cols, body, queue);
}

void enqueue(const Activation& op, const Queue& queue) {
  for_each_pack(op.in.rows, op.in.cols, ActivationPack{op}, queue);
}

void enqueue(const ActivationBackward& op, const Queue& queue) {
  for_each_pack(op.in.rows, op.in.cols, ActivationBackwardPack{op}, queue);
}

void enqueue(const SwiGlu& op, const Queue& queue) {
  for_each_pack(op.gate.rows, op.gate.cols, SwiGluPack{op}, queue);
}

void enqueue(const SwiGluBackward& op, const Queue& queue) {
  for_each_pack(op.gate.rows, op.gate.cols, SwiGluBackwardPack{op}, queue);
}

void enqueue(const Rotary& op, const Queue& queue) {
  const int64_t half = std::ssize(op.frequencies);
  require(2 * half <= most_head_size, "attention heads of at most 256 columns");
  const int64_t heads = op.values.cols / (2 * half);
  RotaryPack body{.values = op.values,
                  .positions = op.positions,
                  .half = half,
                  .heads = heads,
                  .head_groups = ceil_div(heads, RotaryPack::heads_per_thread)};
  for (int64_t i = 0; i < half; ++i) {
    body.turns[i] = op.frequencies[i] / ((op.backward ? -2 : 2) * std::numbers::pi);
  }
  for_each_pack(op.values.rows * body.head_groups, half, body, queue);
}

void enqueue(const AddBranch& op, const Queue& queue) {
  for_each_pack(op.out.rows, op.out.cols, AddBranchPack{op}, queue);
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
  for_each_pack(1, op.master.cols, body, queue);
}

}  // namespace triax::runtime::cuda
