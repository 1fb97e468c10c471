// The operations on rows of logits. A block takes a row.
#include "runtime/backends/cuda/kernels/launch.cuh"
#include "runtime/backends/cuda/kernels/nonlinearity.cuh"

namespace triax::runtime::cuda {
namespace {

__device__ float largest_of(const Pack& pack, float largest) {
  unrolled([&](int i) { largest = fmaxf(largest, pack[i]); });
  return largest;
}

// As in LossStatistics.
struct RowStatistics {
  float largest = minus_infinity;
  float sum = 0;
  float target_logit = 0;
};

// Collective over the block, which reads its row once: each thread rescales its sum when it meets
// a larger logit.
__device__ RowStatistics find_statistics(const Tensor& logits, int64_t target) {
  const int64_t row = blockIdx.x;
  const float target_logit =
      target >= 0 && target < logits.cols ? load(logits.slice_cols(target, 1), row, 0)[0] : 0;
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
  return {largest, across_block(sum * __expf(own_largest - shift_for(largest)), Plus()),
          target_logit};
}

struct LossStatisticsRow : LossStatistics {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    const RowStatistics found = find_statistics(logits, at<int32_t>(targets, 0, row) - first_id);
    if (threadIdx.x != 0) return;
    at<float>(statistics, row, 0) = found.largest;
    at<float>(statistics, row, 1) = found.sum;
    at<float>(statistics, row, 2) = found.target_logit;
  }
};

// With blocks so large, few rows are under way at once, and the fused form's second reading of a
// row comes from the L2 cache.
struct LossRow : Loss {
  static constexpr int widest_block = 1024;

  __device__ RowStatistics join_shards(int64_t row) const {
    RowStatistics all;
    for (int64_t shard = row; shard < statistics.rows; shard += logits.rows) {
      all.largest = fmaxf(all.largest, at<float>(statistics, shard, 0));
    }
    for (int64_t shard = row; shard < statistics.rows; shard += logits.rows) {
      all.sum +=
          at<float>(statistics, shard, 1) * expf(at<float>(statistics, shard, 0) - all.largest);
      all.target_logit += at<float>(statistics, shard, 2);
    }
    return all;
  }

  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    const int64_t target = at<int32_t>(targets, 0, row);
    const RowStatistics all =
        statistics ? join_shards(row) : find_statistics(logits, target - first_id);
    const float log_sum = all.largest + logf(all.sum);
    if (threadIdx.x == 0) {
      at<float>(losses, 0, row) = target < 0 ? 0 : all.largest - all.target_logit + logf(all.sum);
      if (z_losses) at<float>(z_losses, 0, row) = target < 0 ? 0 : z_weight * log_sum * log_sum;
    }
    const float share = (1 + 2 * z_weight * log_sum) / all.sum;
    for_own_packs(d_logits.cols, [&](int64_t col) {
      if (target < 0) return store(d_logits, row, col, {});
      const Pack x = load(logits, row, col);
      const int64_t hot = target - first_id - col;
      store(d_logits, row, col, pack_of([&](int i) {
              const float d_logit = __expf(x[i] - all.largest) * share - (i == hot ? 1.0F : 0.0F);
              return scale * d_logit * soft_cap_slope(x[i], cap);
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
  launch(LossRow{op}, block_per_row(op.logits, LossRow::widest_block), queue);
}

void enqueue(const ArgMax& op, const Queue& queue) {
  launch(ArgMaxRow{op}, block_per_row(op.in), queue);
}

}  // namespace triax::runtime::cuda
