// The pieces of tiled attention: masks, tiles in shared memory, and their two kinds of product.
//
// A tile is 32 rows of one head. A block's 128 threads stand in 16 lines of 8. Of every 32 × 32 or
// 32 × head result, a line holds two rows, and its threads share out their columns.
#pragma once

#include "runtime/backends/cuda/kernels/launch.cuh"
#include "runtime/backends/cuda/kernels/nonlinearity.cuh"

namespace triax::runtime::cuda {

constexpr int tile_rows = 32;
constexpr int tile_threads = 128;
constexpr int line_size = 8;
constexpr int rows_per_thread = 2;
constexpr int scores_per_row = tile_rows / line_size;

__device__ __forceinline__ int place_in_line() { return threadIdx.x % line_size; }
__device__ __forceinline__ int own_row(int r) { return threadIdx.x / line_size + r * 16; }
__device__ __forceinline__ int own_score(int s) { return place_in_line() + s * line_size; }

// An operation with its quotients worked out on the host.
struct AttentionShape {
  explicit AttentionShape(const Attention& attention)
      : op(attention),
        queries(static_cast<int>(op.queries())),
        keys(static_cast<int>(op.keys())),
        heads(static_cast<int>(op.heads())),
        group(static_cast<int>(op.heads() / op.kv_heads())),
        scale(static_cast<float>(op.scale())) {}

  Attention op;
  int queries;
  int keys;
  int heads;
  int group;  // query heads for each key head
  float scale;

  // One sequence's rows and one head's columns of a matrix like q, or like k.
  __device__ Tensor of_queries(const Tensor& all, int64_t sequence, int head) const {
    return all.slice_rows(sequence * queries, queries)
        .slice_cols(head * op.head_size, op.head_size);
  }
  __device__ Tensor of_keys(const Tensor& all, int64_t sequence, int kv_head) const {
    return all.slice_rows(sequence * keys, keys).slice_cols(kv_head * op.head_size, op.head_size);
  }

  // Empty for a query past the last.
  struct Window {
    int first = INT32_MAX;
    int last = -1;
  };
  __device__ Window window(int64_t sequence, int query) const {
    if (query >= queries) return {};
    const int64_t row = sequence * queries + query;
    const int first = op.first_key ? at<int32_t>(op.first_key, 0, row) : 0;
    const int last = op.last_key ? at<int32_t>(op.last_key, 0, row) : query + keys - queries;
    return {static_cast<int>(op.first_in_window(first, last)), last};
  }

  // A score from the product of a query and a key, and its slope with respect to that.
  __device__ float score_of(float product) const { return soft_cap(product * scale, op.cap); }
  __device__ float slope_at(float score) const { return scale * soft_cap_slope(score, op.cap); }

  __device__ bool sees(int64_t sequence, int query, Window bounds, int key) const {
    if (key < bounds.first || key > bounds.last) return false;
    return !op.last_query || query <= at<int32_t>(op.last_query, 0, sequence * keys + key);
  }
};

// Collective over the block: the smallest window that holds every thread's.
__device__ __forceinline__ AttentionShape::Window span_of(AttentionShape::Window own) {
  return {across_block(own.first, Smaller()), across_block(own.last, Larger())};
}

// A thread's part of a 32 × 32 result.
struct Scores {
  float values[rows_per_thread][scores_per_row];
};

// Calls body(r, s) for each of a thread's scores.
template <typename Body>
__device__ __forceinline__ void for_own_scores(const Body& body) {
  unrolled<rows_per_thread>([&](int r) { unrolled<scores_per_row>([&](int s) { body(r, s); }); });
}

// The padding of rows puts the threads of a line in different banks.
struct ScoreTile {
  float values[tile_rows][tile_rows + line_size];

  __device__ void put(const Scores& scores) {
    for_own_scores([&](int r, int s) { values[own_row(r)][own_score(s)] = scores.values[r][s]; });
  }
};

// `width` is the head size, rounded up to a multiple of 64. The columns in between hold zeros.
template <int width>
struct HeadTile {
  float4 quads[tile_rows][width / 4 + 1];

  // Collective. Rows from `end` on are not read, and become zeros.
  __device__ void fill(const Tensor& head, int first, int end) {
    constexpr int packs = width / pack_size;
    for (int index = threadIdx.x; index < tile_rows * packs; index += tile_threads) {
      const int row = index / packs;
      const int col = index % packs * pack_size;
      const Pack x = first + row < end && col < head.cols ? load(head, first + row, col) : Pack{};
      quads[row][col / 4] = {x[0], x[1], x[2], x[3]};
      quads[row][col / 4 + 1] = {x[4], x[5], x[6], x[7]};
    }
  }
};

// a · bᵀ
template <int width>
__device__ __forceinline__ Scores dot_rows(const HeadTile<width>& a, const HeadTile<width>& b,
                                           int head_size) {
  Scores scores{};
#pragma unroll 4
  for (int quad = 0; 4 * quad < head_size; ++quad) {
    for_own_scores([&](int r, int s) {
      const float4 x = a.quads[own_row(r)][quad];
      const float4 y = b.quads[own_score(s)][quad];
      float& sum = scores.values[r][s];
      sum = sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    });
  }
  return scores;
}

// A thread's part of a 32 × head result.
template <int width>
struct HeadSums {
  static constexpr int packs = width / (line_size * pack_size);
  Pack values[rows_per_thread][packs] = {};

  __device__ static int column(int p) { return (place_in_line() + p * line_size) * pack_size; }

  // += weights · tile
  __device__ void add(const ScoreTile& weights, const HeadTile<width>& tile) {
#pragma unroll 4
    for (int row = 0; row < tile_rows; ++row) {
      unrolled<packs>([&](int p) {
        const float4 low = tile.quads[row][column(p) / 4];
        const float4 high = tile.quads[row][column(p) / 4 + 1];
        const Pack x{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        unrolled<rows_per_thread>([&](int r) {
          const float weight = weights.values[own_row(r)][row];
          unrolled([&](int i) { values[r][p][i] += weight * x[i]; });
        });
      });
    }
  }

  __device__ void scale_row(int r, float factor) {
    unrolled<packs>([&](int p) { unrolled([&](int i) { values[r][p][i] *= factor; }); });
  }

  // Into those of the rows from `first` on that `head` has.
  __device__ void write(const Tensor& head, int first) const {
    unrolled<rows_per_thread>([&](int r) {
      const int row = first + own_row(r);
      unrolled<packs>([&](int p) {
        if (row < head.rows && column(p) < head.cols) store(head, row, column(p), values[r][p]);
      });
    });
  }
};

}  // namespace triax::runtime::cuda
