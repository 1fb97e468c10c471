// Attention for what cuDNN does not take: fp32, packed documents, trees of texts and decoding.
// Scores exist a tile at a time, under a running softmax.
#include "runtime/backends/cuda/kernels/attention_tiles.cuh"

namespace triax::runtime::cuda {
namespace {

using Window = AttentionShape::Window;

// A block's tile of queries, and the keys that any of them sees.
struct QueryTile {
  __device__ explicit QueryTile(const AttentionShape& shape) {
    // The last tiles see the most keys, so they start first.
    const int64_t all_heads = shape.op.sequences * shape.heads;
    first = static_cast<int>((gridDim.x - 1 - blockIdx.x) / all_heads) * tile_rows;
    statistics_row = blockIdx.x % all_heads;
    sequence = statistics_row / shape.heads;
    head = static_cast<int>(statistics_row % shape.heads);
    unrolled<rows_per_thread>([&](int r) { windows[r] = shape.window(sequence, query(r)); });
    keys = span_of(shape.window(sequence, first + threadIdx.x % tile_rows));
  }

  __device__ int query(int r) const { return first + own_row(r); }

  int first;
  int64_t statistics_row;  // of log_sum
  int64_t sequence;
  int head;
  Window windows[rows_per_thread];
  Window keys;
};

template <int width>
struct Forward : AttentionShape {
  struct Shared {
    HeadTile<width> q;
    HeadTile<width> k;
    HeadTile<width> v;
    ScoreTile weights;
  };

  __device__ void operator()() const {
    const QueryTile tile(*this);
    Shared& tiles = *shared<Shared>();
    tiles.q.fill(of_queries(op.q, tile.sequence, tile.head), tile.first, queries);
    float largest[rows_per_thread] = {minus_infinity, minus_infinity};
    float sums[rows_per_thread] = {};
    HeadSums<width> out;
    for (int key = tile.keys.first; key <= tile.keys.last; key += tile_rows) {
      tiles.k.fill(of_keys(op.k, tile.sequence, tile.head / group), key, tile.keys.last + 1);
      tiles.v.fill(of_keys(op.v, tile.sequence, tile.head / group), key, tile.keys.last + 1);
      __syncthreads();
      Scores scores = dot_rows(tiles.q, tiles.k, op.head_size);
      for_own_scores([&](int r, int s) {
        const bool seen = sees(tile.sequence, tile.query(r), tile.windows[r], key + own_score(s));
        scores.values[r][s] = seen ? score_of(scores.values[r][s]) : minus_infinity;
      });
      unrolled<rows_per_thread>(
          [&](int r) { out.scale_row(r, extend_softmax(scores.values[r], largest[r], sums[r])); });
      tiles.weights.put(scores);
      __syncthreads();
      out.add(tiles.weights, tiles.v);
      __syncthreads();
    }
    unrolled<rows_per_thread>([&](int r) {
      const float sum = across_lanes<line_size>(sums[r], Plus());
      out.scale_row(r, 1 / sum);
      if (place_in_line() != 0 || tile.query(r) >= queries) return;
      at<float>(op.log_sum, tile.statistics_row, tile.query(r)) = largest[r] + logf(sum);
    });
    out.write(of_queries(op.out, tile.sequence, tile.head), tile.first);
  }

  // Turns a row's scores into weights, and gives the factor by which its earlier weights shrink.
  __device__ static float extend_softmax(float* scores, float& largest, float& own_sum) {
    const float before = largest;
    unrolled<scores_per_row>([&](int s) { largest = fmaxf(largest, scores[s]); });
    largest = across_lanes<line_size>(largest, Larger());
    const float factor = expf(before - shift_for(largest));
    own_sum *= factor;
    unrolled<scores_per_row>([&](int s) {
      scores[s] = expf(scores[s] - shift_for(largest));
      own_sum += scores[s];
    });
    return factor;
  }
};

// A block takes one query of one head, as in decoding. Each line of threads takes every 32nd key.
template <int width>
struct SingleQuery : AttentionShape {
  static constexpr int lines = most_threads / line_size;
  static constexpr int packs = HeadSums<width>::packs;

  struct Shared {
    float largest[lines];
    float sums[lines];
    Pack out[lines][width / pack_size];
  };

  __device__ static Pack load_own(const Tensor& head, int row, int p) {
    const int col = HeadSums<width>::column(p);
    return col < head.cols ? load(head, row, col) : Pack{};
  }

  __device__ void operator()() const {
    const int query = blockIdx.x % queries;
    const int64_t statistics_row = blockIdx.x / queries;
    const int64_t sequence = statistics_row / heads;
    const int head = static_cast<int>(statistics_row % heads);
    attend_by_line(sequence, head, query);
    __syncthreads();
    if (threadIdx.x * pack_size >= op.head_size) return;

    const Shared& parts = *shared<Shared>();
    float largest = minus_infinity;
    for (const float of_line : parts.largest) largest = fmaxf(largest, of_line);
    float sum = 0;
    Pack out{};
    for (int line = 0; line < lines; ++line) {
      const float factor = expf(parts.largest[line] - shift_for(largest));
      sum += factor * parts.sums[line];
      unrolled([&](int i) { out[i] += factor * parts.out[line][threadIdx.x][i]; });
    }
    store(of_queries(op.out, sequence, head), query, threadIdx.x * pack_size,
          pack_of([&](int i) { return out[i] / sum; }));
    if (threadIdx.x == 0) at<float>(op.log_sum, statistics_row, query) = largest + logf(sum);
  }

  // Leaves each line's running softmax in shared memory.
  __device__ void attend_by_line(int64_t sequence, int head, int query) const {
    const int line = threadIdx.x / line_size;
    const Window bounds = window(sequence, query);
    Pack q[packs];
    unrolled<packs>([&](int p) { q[p] = load_own(of_queries(op.q, sequence, head), query, p); });
    float largest = minus_infinity;
    float sum = 0;
    Pack out[packs] = {};
    for (int key = bounds.first + line; key - line <= bounds.last; key += lines) {
      const bool seen = sees(sequence, query, bounds, key);
      float score = 0;
      Pack v[packs] = {};
      unrolled<packs>([&](int p) {
        if (!seen) return;
        const Pack k = load_own(of_keys(op.k, sequence, head / group), key, p);
        v[p] = load_own(of_keys(op.v, sequence, head / group), key, p);
        unrolled([&](int i) { score += q[p][i] * k[i]; });
      });
      score = score_of(across_lanes<line_size>(score, Plus()));
      if (!seen) continue;
      const float before = largest;
      largest = fmaxf(largest, score);
      const float factor = expf(before - shift_for(largest));
      const float weight = expf(score - shift_for(largest));
      sum = sum * factor + weight;
      unrolled<packs>([&](int p) {
        unrolled([&](int i) { out[p][i] = out[p][i] * factor + weight * v[p][i]; });
      });
    }
    Shared& parts = *shared<Shared>();
    unrolled<packs>([&](int p) { parts.out[line][place_in_line() + p * line_size] = out[p]; });
    if (place_in_line() != 0) return;
    parts.largest[line] = largest;
    parts.sums[line] = sum;
  }
};

// The queries' and the keys' gradients are kernels of their own, which both compute the scores
// again. That way each result has one writer.
struct BackwardShape : AttentionShape {
  Tensor d_out;
  Tensor d_q;
  Tensor d_k;
  Tensor d_v;
  Tensor mean_d_weight;  // as log_sum: d_out · out, which the queries' kernel leaves for the keys'
};

template <int width>
struct BackwardTiles {
  HeadTile<width> q;
  HeadTile<width> k;
  HeadTile<width> v;
  HeadTile<width> d_out;
  ScoreTile weights;
  ScoreTile d_scores;
};

template <int width>
struct QueryGradient : BackwardShape {
  using Shared = BackwardTiles<width>;

  __device__ void operator()() const {
    const QueryTile tile(*this);
    Shared& tiles = *shared<Shared>();
    tiles.q.fill(of_queries(op.q, tile.sequence, tile.head), tile.first, queries);
    tiles.d_out.fill(of_queries(d_out, tile.sequence, tile.head), tile.first, queries);
    float log_sums[rows_per_thread];
    float means[rows_per_thread];
    unrolled<rows_per_thread>([&](int r) {
      const int query = tile.query(r);
      log_sums[r] = query < queries ? at<float>(op.log_sum, tile.statistics_row, query) : 0;
      means[r] = find_mean(tile, query);
    });
    HeadSums<width> sums;
    for (int key = tile.keys.first; key <= tile.keys.last; key += tile_rows) {
      tiles.k.fill(of_keys(op.k, tile.sequence, tile.head / group), key, tile.keys.last + 1);
      tiles.v.fill(of_keys(op.v, tile.sequence, tile.head / group), key, tile.keys.last + 1);
      __syncthreads();
      const Scores scores = dot_rows(tiles.q, tiles.k, op.head_size);
      Scores d = dot_rows(tiles.d_out, tiles.v, op.head_size);
      for_own_scores([&](int r, int s) {
        const bool seen = sees(tile.sequence, tile.query(r), tile.windows[r], key + own_score(s));
        const float score = score_of(scores.values[r][s]);
        const float weight = expf(score - log_sums[r]);
        d.values[r][s] = seen ? weight * (d.values[r][s] - means[r]) * slope_at(score) : 0;
      });
      tiles.d_scores.put(d);
      __syncthreads();
      sums.add(tiles.d_scores, tiles.k);
      __syncthreads();
    }
    sums.write(of_queries(d_q, tile.sequence, tile.head), tile.first);
  }

  __device__ float find_mean(const QueryTile& tile, int query) const {
    float mean = 0;
    for (int col = place_in_line() * pack_size; col < op.head_size && query < queries;
         col += line_size * pack_size) {
      const Pack a = load(of_queries(op.out, tile.sequence, tile.head), query, col);
      const Pack b = load(of_queries(d_out, tile.sequence, tile.head), query, col);
      unrolled([&](int i) { mean += a[i] * b[i]; });
    }
    mean = across_lanes<line_size>(mean, Plus());
    if (place_in_line() == 0 && query < queries) {
      at<float>(mean_d_weight, tile.statistics_row, query) = mean;
    }
    return mean;
  }
};

// A block takes a tile of keys, and every query of every head that sees it. Here a tile of scores
// has a key in each row.
template <int width>
struct KeyGradient : BackwardShape {
  using Shared = BackwardTiles<width>;

  __device__ void operator()() const {
    const int kv_heads = heads / group;
    const int64_t all_heads = op.sequences * kv_heads;
    const int first = static_cast<int>(blockIdx.x / all_heads) * tile_rows;
    const int64_t sequence = blockIdx.x % all_heads / kv_heads;
    const int kv_head = blockIdx.x % kv_heads;
    int last_key = -1;
    const Window viewers = find_viewers(sequence, first, last_key);

    Shared& tiles = *shared<Shared>();
    tiles.k.fill(of_keys(op.k, sequence, kv_head), first, last_key + 1);
    tiles.v.fill(of_keys(op.v, sequence, kv_head), first, last_key + 1);
    HeadSums<width> k_sums;
    HeadSums<width> v_sums;
    for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      for (int query = viewers.first; query <= viewers.last; query += tile_rows) {
        tiles.q.fill(of_queries(op.q, sequence, head), query, queries);
        tiles.d_out.fill(of_queries(d_out, sequence, head), query, queries);
        __syncthreads();
        put_weights(sequence, head, first, query);
        __syncthreads();
        v_sums.add(tiles.weights, tiles.d_out);
        k_sums.add(tiles.d_scores, tiles.q);
        __syncthreads();
      }
    }
    k_sums.write(of_keys(d_k, sequence, kv_head), first);
    v_sums.write(of_keys(d_v, sequence, kv_head), first);
  }

  // The run of queries whose windows reach into the tile, and the last key that any of them sees.
  __device__ Window find_viewers(int64_t sequence, int first_key, int& last_key) const {
    Window viewers;
    for (int query = threadIdx.x; query < queries; query += tile_threads) {
      const Window bounds = window(sequence, query);
      if (bounds.last < first_key || bounds.first >= first_key + tile_rows) continue;
      viewers = {Smaller()(viewers.first, query), query};
      last_key = Larger()(last_key, bounds.last);
    }
    last_key = across_block(last_key, Larger());
    return span_of(viewers);
  }

  __device__ void put_weights(int64_t sequence, int head, int first_key, int first_query) const {
    Shared& tiles = *shared<Shared>();
    Scores weights = dot_rows(tiles.k, tiles.q, op.head_size);
    Scores d = dot_rows(tiles.v, tiles.d_out, op.head_size);
    const int64_t row = sequence * heads + head;
    for_own_scores([&](int r, int s) {
      const int query = first_query + own_score(s);
      float& weight = weights.values[r][s];
      if (!sees(sequence, query, window(sequence, query), first_key + own_row(r))) {
        weight = d.values[r][s] = 0;
        return;
      }
      const float score = score_of(weight);
      weight = expf(score - at<float>(op.log_sum, row, query));
      d.values[r][s] =
          weight * (d.values[r][s] - at<float>(mean_d_weight, row, query)) * slope_at(score);
    });
    tiles.weights.put(weights);
    tiles.d_scores.put(d);
  }
};

template <template <int> typename Kernel, typename Shape>
void launch_for_head_size(const Shape& shape, int64_t blocks, int threads, const Queue& queue) {
  const auto start = [&](const auto& kernel) {
    using Shared = typename std::decay_t<decltype(kernel)>::Shared;
    launch(kernel, {blocks, threads, sizeof(Shared)}, queue);
  };
  require(shape.op.head_size <= most_head_size, "attention heads of at most 256 columns");
  if (shape.op.head_size <= 64) return start(Kernel<64>{shape});
  if (shape.op.head_size <= 128) return start(Kernel<128>{shape});
  start(Kernel<256>{shape});
}

int64_t query_tiles(const Attention& op) {
  return op.sequences * op.heads() * ceil_div(op.queries(), tile_rows);
}

}  // namespace

void enqueue(const Attention& op, const Queue& queue) {
  const AttentionShape shape(op);
  if (op.queries() <= 4) {
    launch_for_head_size<SingleQuery>(shape, op.q.rows * op.heads(), most_threads, queue);
  } else {
    launch_for_head_size<Forward>(shape, query_tiles(op), tile_threads, queue);
  }
}

void enqueue(const AttentionBackward& op, const Queue& queue) {
  const Attention& forward = op.forward;
  const Tensor means = queue.scratch.take_fp32(forward.log_sum.rows, forward.log_sum.cols);
  const BackwardShape shape{AttentionShape(forward), op.d_out, op.d_q, op.d_k, op.d_v, means};
  const int64_t key_tiles =
      forward.sequences * forward.kv_heads() * ceil_div(forward.keys(), tile_rows);
  launch_for_head_size<QueryGradient>(shape, query_tiles(forward), tile_threads, queue);
  launch_for_head_size<KeyGradient>(shape, key_tiles, tile_threads, queue);
}

}  // namespace triax::runtime::cuda
