// The operations on rows of logits. A block takes a row.
#include "runtime/backends/cuda/kernels/launch.cuh"

namespace triax::runtime::cuda {
namespace {

__device__ float largest_of(const Pack& pack, float largest) {
  unrolled([&](int i) { largest = fmaxf(largest, pack[i]); });
  return largest;
}

// Reads the row once: each thread rescales its sum when it meets a larger logit.
struct LossStatisticsRow : LossStatistics {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    float own_largest = minus_infinity;
    float sum = 0;
    for_own_packs(logits.cols, [&](int64_t col) {
      const Pack x = load(logits, row, col, minus_infinity);
      const float before = own_largest;
      own_largest = largest_of(x, own_largest);
      const float shift = shift_for(own_largest);
      sum *= __expf(before - shift);
      unrolled([&](int i) { sum += __expf(x[i] - shift); });
    });
    const float largest = across_block(own_largest, Larger());
    sum = across_block(sum * __expf(own_largest - shift_for(largest)), Plus());
    if (threadIdx.x != 0) return;
    const int64_t target = at<int32_t>(targets, 0, row) - first_id;
    const bool has_target = target >= 0 && target < logits.cols;
    at<float>(statistics, row, 0) = largest;
    at<float>(statistics, row, 1) = sum;
    at<float>(statistics, row, 2) = has_target ? at<float>(logits, row, target) : 0;
  }
};

struct LossRow : Loss {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    float largest = minus_infinity;
    for (int64_t shard = row; shard < statistics.rows; shard += logits.rows) {
      largest = fmaxf(largest, at<float>(statistics, shard, 0));
    }
    float sum = 0;
    float target_logit = 0;
    for (int64_t shard = row; shard < statistics.rows; shard += logits.rows) {
      sum += at<float>(statistics, shard, 1) * expf(at<float>(statistics, shard, 0) - largest);
      target_logit += at<float>(statistics, shard, 2);
    }
    const int64_t target = at<int32_t>(targets, 0, row);
    if (threadIdx.x == 0) {
      at<float>(losses, 0, row) = target < 0 ? 0 : largest - target_logit + logf(sum);
    }
    const float share = 1 / sum;
    for_own_packs(d_logits.cols, [&](int64_t col) {
      if (target < 0) return store(d_logits, row, col, {});
      const Pack x = load(logits, row, col);
      const int64_t hot = target - first_id - col;
      store(d_logits, row, col, pack_of([&](int i) {
              return scale * (__expf(x[i] - largest) * share - (i == hot ? 1.0F : 0.0F));
            }));
    });
  }
};

struct ArgMaxRow : ArgMax {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    float largest = minus_infinity;
    for_own_packs(in.cols, [&](int64_t col) {
      largest = largest_of(load(in, row, col, minus_infinity), largest);
    });
    largest = across_block(largest, Larger());
    int first = static_cast<int>(in.cols - 1);
    for_own_packs(in.cols, [&](int64_t col) {
      const Pack x = load(in, row, col, minus_infinity);
      unrolled([&](int i) {
        if (x[i] == largest) first = Smaller()(first, static_cast<int>(col + i));
      });
    });
    first = across_block(first, Smaller());
    if (threadIdx.x == 0) at<int32_t>(out, 0, row) = first;
  }
};

}  // namespace

void enqueue(const LossStatistics& op, const Queue& queue) {
  launch(LossStatisticsRow{op}, block_per_row(op.logits), queue);
}

void enqueue(const Loss& op, const Queue& queue) {
  launch(LossRow{op}, block_per_row(op.logits), queue);
}

void enqueue(const ArgMax& op, const Queue& queue) {
  launch(ArgMaxRow{op}, block_per_row(op.in), queue);
}

}  // namespace triax::runtime::cuda
