// Attention and its gradient, a tile of scores at a time. The bits of the results do not depend on
// the thread count.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/backends/cpu/attention_tiles.h"
#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/host.h"

namespace triax::runtime::cpu {
namespace {

// Up to this many queries of a sequence read k and v in place, one query at a time.
constexpr int64_t few_queries = 4;

class ForwardPass {
 public:
  ForwardPass(const Method& method, const Attention& op, BumpAllocator& memory)
      : op_(op),
        tiles_(method, op, memory),
        q_(memory.take(DType::fp32, tiles_.shape().queries, tiles_.shape().width)),
        k_(tiles_, op.k, Depth::cols, memory),
        v_(tiles_, op.v, Depth::rows, memory),
        running_{.largest = memory.take_floats(q_.rows),
                 .sum = memory.take_floats(q_.rows),
                 .factor = memory.take_floats(q_.rows),
                 .out = memory.take(DType::fp32, q_.cols, q_.rows)} {}

  void run(const HeadGroup& group, Range blocks) {
    for (int64_t head = group.heads.begin; head < group.heads.end; ++head) {
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        run_block(tiles_.select(group, head, block));
      }
    }
  }

 private:
  void run_block(Range keys) {
    const Factor q = tiles_.query_factor(op_.q, Depth::cols, q_);
    RunningSoftmax running = running_;
    running.out = running.out.reshape(q_.cols, tiles_.block().padded_queries());
    std::fill_n(running.largest, running.out.cols, std::numeric_limits<float>::lowest());
    std::fill_n(running.sum, running.out.cols, 0.0F);
    fill_with_zeros(running.out);
    float scale = 0;
    for (int64_t key = keys.begin; key < keys.end; key += tiles_.shape().keys) {
      if (tiles_.block().is_hidden({key, key + tiles_.shape().keys})) continue;
      const ScoreTile tile = tiles_.scores(key, k_.tile(key), q);
      tiles_.kernels().softmax_tile(tile, running);
      tiles_.multiply(v_.tile(key), tiles_.score_factor(key, tile.scores, Depth::rows), running.out,
                      true);
      scale = tile.scale;
    }
    float* const log_sum = tiles_.block().log_sum();
    for (int64_t i = 0; i < tiles_.block().queries(); ++i) {
      log_sum[i] = running.largest[i] * scale + std::log(running.sum[i]);
      running.factor[i] = 1 / running.sum[i];
    }
    tiles_.kernels().scale_columns(running.out, running.factor);
    tiles_.unpack_block(running.out, op_.out);
  }

  const Attention& op_;
  AttentionTiles tiles_;
  Tensor q_;
  KeyFactors k_;
  KeyFactors v_;
  RunningSoftmax running_;
};

class BackwardPass {
 public:
  BackwardPass(const Method& method, const AttentionBackward& op, BumpAllocator& memory)
      : op_(op),
        tiles_(method, op.forward, memory),
        k_(tiles_, op.forward.k, Depth::cols, memory),
        v_(tiles_, op.forward.v, Depth::cols, memory),
        q_(memory.take(DType::fp32, tiles_.shape().queries, tiles_.shape().width)),
        q_transposed_(memory.take(DType::fp32, q_.cols, q_.rows)),
        d_out_(memory.take(DType::fp32, q_.rows, q_.cols)),
        d_out_transposed_(memory.take(DType::fp32, q_.cols, q_.rows)),
        d_q_transposed_(memory.take(DType::fp32, q_.cols, q_.rows)),
        d_weights_(memory.take(DType::fp32, tiles_.shape().keys, q_.rows)),
        d_k_(memory.take(DType::fp32, round_up(op.forward.keys(), widest_vector), q_.cols)),
        d_v_(memory.take(DType::fp32, d_k_.rows, q_.cols)),
        log_sum_(memory.take_floats(q_.rows)),
        mean_(memory.take_floats(q_.rows)) {
    if (tiles_.shape().in_int16) k_transposed_.emplace(tiles_, op.forward.k, Depth::rows, memory);
  }

  void run(const HeadGroup& group, const Gradients& wanted) {
    const Range keys = wanted.keys;
    if (wanted.of_k_v) {
      fill_with_zeros(d_k_.slice_rows(keys.begin, round_up(keys.size(), widest_vector)));
      fill_with_zeros(d_v_.slice_rows(keys.begin, round_up(keys.size(), widest_vector)));
    }
    for (int64_t head = group.heads.begin; head < group.heads.end; ++head) {
      for (int64_t block = wanted.blocks.begin; block < wanted.blocks.end; ++block) {
        const Range seen = intersect(tiles_.select(group, head, block), keys);
        if (!seen.empty()) run_block(seen, wanted);
      }
    }
    if (!wanted.of_k_v) return;
    for (const auto& [sums, out] : {std::pair(d_k_, op_.d_k), std::pair(d_v_, op_.d_v)}) {
      tiles_.kernels().copy(
          sums.slice_rows(keys.begin, keys.size()).slice_cols(0, op_.forward.head_size),
          group.part_of(op_.forward, out, keys));
    }
  }

 private:
  void run_block(Range keys, const Gradients& wanted) {
    const int64_t queries = tiles_.block().padded_queries();
    const Factor q = tiles_.query_factor(op_.forward.q, Depth::rows, q_);
    const Factor d_out = tiles_.query_factor(op_.d_out, Depth::rows, d_out_);
    const Factor q_transposed = tiles_.query_factor(op_.forward.q, Depth::cols, q_transposed_);
    const Factor d_out_transposed = tiles_.query_factor(op_.d_out, Depth::cols, d_out_transposed_);
    const Tensor d_q_transposed = d_q_transposed_.reshape(q_.cols, queries);
    // A padding query has zeros for q and d_out, and so adds nothing to d_k and d_v.
    std::fill_n(log_sum_, queries, 0.0F);
    std::fill_n(mean_, queries, 0.0F);
    std::copy_n(tiles_.block().log_sum(), tiles_.block().queries(), log_sum_);
    tiles_.kernels().dot_rows(tiles_.block().part_of(op_.d_out),
                              tiles_.block().part_of(op_.forward.out), mean_);

    for (int64_t key = keys.begin; key < keys.end; key += tiles_.shape().keys) {
      const Factor k = k_.tile(key);
      const ScoreTile tile = tiles_.scores(key, k, q_transposed);
      const int64_t rows = tile.scores.rows;
      const Tensor d_weights = d_weights_.reshape(rows, queries);
      tiles_.multiply(v_.tile(key), d_out_transposed, d_weights, false);
      tiles_.kernels().softmax_tile_backward(tile, {log_sum_, mean_, d_weights});
      const Tensor& d_scores = d_weights;
      if (wanted.of_k_v) {
        tiles_.multiply(tiles_.score_factor(key, tile.scores, Depth::cols), d_out,
                        d_v_.slice_rows(key, rows), true);
        tiles_.multiply(tiles_.score_factor(key, d_scores, Depth::cols), q,
                        d_k_.slice_rows(key, rows), true);
      }
      if (wanted.of_q) {
        tiles_.multiply(k_transposed_ ? k_transposed_->tile(key) : Factor{k.values, Depth::rows},
                        tiles_.score_factor(key, d_scores, Depth::rows), d_q_transposed,
                        key > keys.begin);
      }
    }
    if (wanted.of_q) tiles_.unpack_block(d_q_transposed, op_.d_q);
  }

  const AttentionBackward& op_;
  AttentionTiles tiles_;
  KeyFactors k_;
  KeyFactors v_;
  std::optional<KeyFactors> k_transposed_;  // in fp32, k_ serves
  Tensor q_;
  Tensor q_transposed_;
  Tensor d_out_;
  Tensor d_out_transposed_;
  Tensor d_q_transposed_;
  Tensor d_weights_;
  Tensor d_k_;  // [padded keys, width]
  Tensor d_v_;
  float* log_sum_;
  float* mean_;
};

bool uses_packed(const Method& method, const Attention& op) {
  return method.packed != nullptr && op.q.dtype == DType::bf16 && op.cap == 0;
}

ForwardTask make_pass(const Method& method, const Attention& op, BumpAllocator& memory) {
  if (uses_packed(method, op)) return method.packed->forward_pass(method.unit, op, memory);
  return std::bind_front(&ForwardPass::run, std::make_shared<ForwardPass>(method, op, memory));
}

BackwardTask make_pass(const Method& method, const AttentionBackward& op, BumpAllocator& memory) {
  if (uses_packed(method, op.forward)) {
    return method.packed->backward_pass(method.unit, op, *method.kernels, memory);
  }
  return std::bind_front(&BackwardPass::run, std::make_shared<BackwardPass>(method, op, memory));
}

// Calls task(index, pass) with each thread's own pass, which keeps its packed k and v between
// tasks.
template <typename Pass, typename Op, typename Task>
void for_each_with_pass(ThreadPool& pool, const Op& op, int threads, int64_t count,
                        const Task& task) {
  std::vector<Pass> passes(threads);
  pool.for_each(threads, count, [&](int64_t index, Worker& worker) {
    Pass& pass = passes[worker.index];
    if (!pass) {
      BumpAllocator measure;
      make_pass(pool.method(), op, measure);
      BumpAllocator memory(worker.tiles.reserve<std::byte>(measure.used()));
      pass = make_pass(pool.method(), op, memory);
    }
    task(index, pass);
  });
}

int threads_for(const ThreadPool& pool, const Attention& op) {
  return pool.threads_for(op.q.size() * op.keys() / std::min<int64_t>(op.queries(), 16));
}

void attend_query_by_query(ThreadPool& pool, const Attention& op) {
  const int64_t count = op.sequences * op.kv_heads();
  pool.for_each(threads_for(pool, op), count, [&](int64_t index, Worker& worker) {
    const HeadGroup group(op, index);
    auto* const scratch = worker.tiles.reserve<float>(op.keys() + op.head_size);
    for (int64_t query = 0; query < op.queries(); ++query) {
      const int64_t row = group.sequence * op.queries() + query;
      const Range keys = visible_keys(op, row);
      Attention one = op;
      one.k = group.part_of(op, op.k, keys);
      one.v = group.part_of(op, op.v, keys);
      for (int64_t head = group.heads.begin; head < group.heads.end; ++head) {
        one.q = op.q.slice_rows(row, 1).slice_cols(head * op.head_size, op.head_size);
        one.out = op.out.slice_rows(row, 1).slice_cols(head * op.head_size, op.head_size);
        op.log_sum.row<float>(group.sequence * op.heads() + head)[query] =
            pool.kernels().attend_one(one, scratch);
      }
    }
  });
}

}  // namespace

// Head groups go whole to threads while there is one for each. The rest go block by block, and the
// late blocks, which see the most keys, go first.
void attend(ThreadPool& pool, const Attention& op) {
  if (op.q.size() == 0) return;
  if (op.queries() <= few_queries && !op.last_query) {
    attend_query_by_query(pool, op);
    return;
  }
  const int threads = threads_for(pool, op);
  const int64_t blocks =
      ceil_div(op.queries(), uses_packed(pool.method(), op) ? packed::forward_block_queries
                                                            : TileShape(pool.method(), op).queries);
  const int64_t groups = op.sequences * op.kv_heads();
  const int64_t whole = groups - groups % threads;
  const int64_t count = whole + (groups - whole) * blocks;
  for_each_with_pass<ForwardTask>(pool, op, threads, count, [&](int64_t index, ForwardTask& pass) {
    if (index < whole) {
      pass({op, index}, {0, blocks});
    } else {
      const int64_t block = blocks - 1 - (index - whole) % blocks;
      pass({op, whole + (index - whole) / blocks}, {block, block + 1});
    }
  });
}

// A whole head group takes five products a tile. Cut up, with a task for each tile's d_k and d_v
// and one for each block's d_q, it takes seven, so that is done only where half the threads would
// idle. Both ways add the same terms in the same order.
void attend_backward(ThreadPool& pool, const AttentionBackward& op) {
  const Attention& forward = op.forward;
  if (forward.q.size() == 0) {
    fill_with_zeros(op.d_k);
    fill_with_zeros(op.d_v);
    return;
  }
  const int threads = threads_for(pool, forward);
  TileShape shape(pool.method(), forward);
  if (uses_packed(pool.method(), forward)) {
    shape.queries = packed::backward_block_queries;
    shape.keys = packed::backward_tile_keys;
  }
  const Range blocks{0, ceil_div(forward.queries(), shape.queries)};
  const Range keys{0, forward.keys()};
  const int64_t tiles = ceil_div(keys.size(), shape.keys);
  const int64_t groups = forward.sequences * forward.kv_heads();
  const int64_t cut_up = 2 * (groups % threads) <= threads ? groups % threads : 0;
  const int64_t whole = groups - cut_up;
  const int64_t pieces = tiles + blocks.size();
  const auto task = [&](int64_t index, BackwardTask& pass) {
    if (index < whole) {
      pass({forward, index}, {blocks, keys, true, true});
      return;
    }
    const HeadGroup group(forward, whole + (index - whole) / pieces);
    const int64_t piece = (index - whole) % pieces;
    if (piece < tiles) {
      const Range tile = intersect(keys, {piece * shape.keys, (piece + 1) * shape.keys});
      pass(group, {blocks, tile, false, true});
    } else {
      const int64_t block = pieces - 1 - piece;
      pass(group, {{block, block + 1}, keys, true, false});
    }
  };
  for_each_with_pass<BackwardTask>(pool, op, threads, whole + cut_up * pieces, task);
}

}  // namespace triax::runtime::cpu
