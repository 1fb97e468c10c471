// A block of 32 queries goes through its keys a tile at a time, with a running softmax.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "runtime/backends/cpu/packed/attention_parts.h"
#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {
namespace {

class TileForward {
 public:
  TileForward(Unit unit, const Attention& op, BumpAllocator& memory)
      : unit_(unit),
        op_(op),
        steps_(head_steps(op)),
        scale_(static_cast<float>(op.scale())),
        queries_(op, side, side, memory),
        k_(op, op.k, false, side, memory),
        v_transposed_(op, op.v, true, tile_keys, memory),
        q_(take<PackedBlock>(memory, steps_)),
        scores_(take<AccumulatorTile>(memory, tile_keys / side)),
        weights_(take<PackedBlock>(memory, tile_keys / side)),
        out_(take<AccumulatorTile>(memory, steps_)),
        largest_(memory.take_floats(side)),
        sum_(memory.take_floats(side)) {}

  void operator()(const HeadGroup& group, Range blocks) {
    const TileScope tiles(unit_);
    k_.select(group);
    v_transposed_.select(group);
    for (int64_t head = group.heads.begin; head < group.heads.end; ++head) {
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        queries_.select(group.sequence, head, block);
        run_block();
      }
    }
  }

 private:
  static constexpr int64_t tile_keys = 192;  // whose scores and weights fit the L1 cache

  void run_block() {
    pack_right(queries_.part_of(op_.q), true, q_);
    std::fill_n(largest_, side, std::numeric_limits<float>::lowest());
    std::fill_n(sum_, side, 0.0F);
    const Range seen = queries_.seen_keys();
    bool is_first = true;
    for (int64_t key = seen.begin / side * side; key < seen.end;) {
      const Range keys{key, std::min(seen.end, round_up(key + 1, tile_keys))};
      key = keys.end;
      if (!queries_.is_hidden(keys)) run_tile(keys, std::exchange(is_first, false));
    }
    if (is_first) std::fill_n(out_, steps_, AccumulatorTile{});
    float* const log_sum = queries_.log_sum();
    for (int64_t i = 0; i < queries_.queries(); ++i) {
      log_sum[i] = largest_[i] * scale_ + std::log(sum_[i]);
      sum_[i] = 1 / sum_[i];
    }
    unpack_transposed(out_, sum_, queries_.part_of(op_.out));
  }

  TRIAX_BF16 void run_tile(Range keys, bool is_first) {
    const int64_t strips = ceil_div(keys.size(), side);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int64_t key = keys.begin + strip * side;
      compute_scores(unit_, queries_, key, k_.panel(key), q_, steps_, scores_[strip]);
    }
    for (int64_t col = 0; col < side; col += half) {
      const __m512 factor = weigh(strips, col);
      if (!is_first) rescale(factor, col);
    }
    for (int64_t step = 0; step < steps_; ++step) {
      multiply_blocks(unit_, v_transposed_.panel(keys.begin, step * side), weights_, strips,
                      is_first ? nullptr : &out_[step], out_[step]);
    }
  }

  // It may miss a NaN, which the exponentials do not.
  TRIAX_BF16_INLINE __m512 largest_score(int64_t strips, int64_t col, __m512 before) const {
    __m512 chains[4] = {before, before, before, before};
    for (int64_t strip = 0; strip < strips; ++strip) {
      _Pragma("GCC unroll 32") for (int row = 0; row < side; ++row) {
        const __m512 score = _mm512_load_ps(scores_[strip].rows[row] + col);
        chains[row % 4] = _mm512_max_ps(chains[row % 4], score);
      }
    }
    return _mm512_max_ps(_mm512_max_ps(chains[0], chains[1]), _mm512_max_ps(chains[2], chains[3]));
  }

  // Makes the weights of 16 queries. Gives the factor that brings the earlier tiles to their scale.
  TRIAX_BF16_INLINE __m512 weigh(int64_t strips, int64_t col) {
    const __m512 to_exponent = _mm512_set1_ps(scale_ * std::numbers::log2e_v<float>);
    const __m512 before = _mm512_load_ps(largest_ + col);
    const __m512 largest = largest_score(strips, col, before);
    __m512 total = _mm512_setzero_ps();
    for (int64_t strip = 0; strip < strips; ++strip) {
      const float* scores = scores_[strip].rows[0] + col;
      for (__m512i& line : weights_[strip].lines[col / half]) {
        const __m512 even = power_of_two((_mm512_load_ps(scores) - largest) * to_exponent);
        const __m512 odd = power_of_two((_mm512_load_ps(scores + side) - largest) * to_exponent);
        total += even + odd;
        line = pair_up(even, odd);
        scores += 2 * side;
      }
    }
    const __m512 factor = power_of_two((before - largest) * to_exponent);
    _mm512_store_ps(largest_ + col, largest);
    _mm512_store_ps(sum_ + col, _mm512_fmadd_ps(_mm512_load_ps(sum_ + col), factor, total));
    return factor;
  }

  TRIAX_BF16_INLINE void rescale(__m512 factor, int64_t col) {
    for (int64_t step = 0; step < steps_; ++step) {
      for (auto& row : out_[step].rows) {
        _mm512_store_ps(row + col, _mm512_load_ps(row + col) * factor);
      }
    }
  }

  Unit unit_;
  const Attention& op_;
  int64_t steps_;
  float scale_;
  QueryBlock queries_;
  PackedKeys k_;
  PackedKeys v_transposed_;
  PackedBlock* q_;
  AccumulatorTile* scores_;
  PackedBlock* weights_;
  AccumulatorTile* out_;  // transposed
  float* largest_;        // score so far, for each query
  float* sum_;            // of the weights, which are relative to largest_
};

}  // namespace

ForwardTask forward_pass(Unit unit, const Attention& op, BumpAllocator& memory) {
  return TileForward(unit, op, memory);
}

}  // namespace triax::runtime::cpu::packed
