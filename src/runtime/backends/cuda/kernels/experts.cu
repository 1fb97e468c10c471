// Routing tokens to experts, and mixing what the experts give back.
#include "runtime/backends/cuda/kernels/launch.cuh"
#include "runtime/backends/routing.h"

namespace triax::runtime::cuda {
namespace {

// In routing, a thread takes a row. Small blocks spread the rows over all multiprocessors.
Grid thread_per_row(const Tensor& rows) { return {ceil_div(rows.rows, warp_size), warp_size}; }

__device__ int64_t row_of_thread() { return int64_t{blockIdx.x} * warp_size + threadIdx.x; }

struct RouteRow : Route {
  __device__ void operator()() const {
    if (row_of_thread() < logits.rows) route_row(*this, row_of_thread());
  }
};

struct RouteRowBackward : RouteBackward {
  __device__ void operator()() const {
    if (row_of_thread() < d_logits.rows) route_row_backward(*this, row_of_thread());
  }
};

struct MixRow : MixRows {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    for_own_packs(out.cols, [&](int64_t col) {
      Pack total{};
      for (int64_t j = 0; j < picks.cols; ++j) {
        const float weight = weights ? at<float>(weights, row, j) : 1;
        const Pack x = load(in, at<int32_t>(picks, row, j), col);
        unrolled([&](int i) { total[i] += weight * x[i]; });
      }
      store(out, row, col, total);
    });
  }
};

struct MixRowBackward : MixRowsBackward {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    for (int64_t j = 0; j < picks.cols; ++j) {
      const int64_t picked = at<int32_t>(picks, row, j);
      const float weight = at<float>(weights, row, j);
      float dot = 0;
      for_own_packs(in.cols, [&](int64_t col) {
        const Pack x = load(in, picked, col);
        const Pack d_y = load(d_out, row, col);
        unrolled([&](int i) { dot += x[i] * d_y[i]; });
        store(d_in, picked, col, pack_of([&](int i) { return weight * d_y[i]; }));
      });
      dot = across_block(dot, Plus());
      if (threadIdx.x == 0) at<float>(d_weights, row, j) = dot;
    }
  }
};

}  // namespace

void enqueue(const Route& op, const Queue& queue) {
  launch(RouteRow{op}, thread_per_row(op.logits), queue);
}

void enqueue(const RouteBackward& op, const Queue& queue) {
  launch(RouteRowBackward{op}, thread_per_row(op.d_logits), queue);
}

void enqueue(const MixRows& op, const Queue& queue) {
  launch(MixRow{op}, block_per_row(op.out), queue);
}

void enqueue(const MixRowsBackward& op, const Queue& queue) {
  launch(MixRowBackward{op}, block_per_row(op.d_out), queue);
}

}  // namespace triax::runtime::cuda
