// A block of queries is four panels of 32, and a tile of keys four strips of 32. Each strip is
// multiplied with the panels that see it, and then adds to its d_k and d_v. After a tile, each
// panel adds to its d_q.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "runtime/backends/cpu/packed/attention_parts.h"
#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {
namespace {

constexpr int64_t block_panels = backward_block_queries / side;
constexpr int64_t tile_strips = backward_tile_keys / side;

struct QueryPanel {
  QueryPanel(const Attention& op, BumpAllocator& memory)
      : queries(op, side, side, memory),
        q_transposed(take<PackedBlock>(memory, head_steps(op))),
        d_out_transposed(take<PackedBlock>(memory, head_steps(op))),
        d_scores(take<PackedBlock>(memory, tile_strips)),
        d_q(take<AccumulatorTile>(memory, head_steps(op))),
        log_sum(memory.take_floats(side)),
        mean(memory.take_floats(side)) {}

  // The strips, counted from key 0, that it sees.
  Range strips() const {
    return {queries.seen_keys().begin / side, ceil_div(queries.seen_keys().end, side)};
  }

  QueryBlock queries;
  PackedBlock* q_transposed;  // these three are right operands
  PackedBlock* d_out_transposed;
  PackedBlock* d_scores;
  AccumulatorTile* d_q;  // transposed
  float* log_sum;
  float* mean;  // of d_weights under the softmax, which is d_out · out
};

// Rounds tiles of [32 keys, 32 of a head's columns], strip after strip, into `out`.
TRIAX_BF16 void unpack_strips(const AccumulatorTile* tiles, const Tensor out) {
  for (int64_t row = 0; row < out.rows; ++row) {
    const AccumulatorTile* tile = tiles + row / side * ceil_div(out.cols, side);
    for (int64_t col = 0; col < out.cols; col += side, ++tile) {
      const float* sums = tile->rows[row % side];
      _mm512_mask_storeu_epi16(out.row<Bf16>(row) + col, first_lanes(out.cols - col),
                               narrow(_mm512_load_ps(sums), _mm512_load_ps(sums + half)));
    }
  }
}

class TileBackward {
 public:
  TileBackward(Unit unit, const AttentionBackward& op, const Kernels& kernels,
               BumpAllocator& memory)
      : unit_(unit),
        op_(op),
        forward_(op.forward),
        kernels_(kernels),
        steps_(head_steps(forward_)),
        k_(forward_, forward_.k, false, side, memory),
        v_(forward_, forward_.v, false, side, memory),
        k_transposed_(forward_, forward_.k, true, backward_tile_keys, memory),
        q_(take<PackedBlock>(memory, block_panels * steps_)),
        d_out_(take<PackedBlock>(memory, block_panels * steps_)),
        scores_(take<AccumulatorTile>(memory, 1)),
        d_weights_(take<AccumulatorTile>(memory, 1)),
        weights_(take<PackedBlock>(memory, block_panels)),
        d_scores_(take<PackedBlock>(memory, block_panels)),
        d_k_(take<AccumulatorTile>(memory, ceil_div(forward_.keys(), side) * steps_)),
        d_v_(take<AccumulatorTile>(memory, ceil_div(forward_.keys(), side) * steps_)) {
    for (int64_t i = 0; i < block_panels; ++i) panels_.emplace_back(forward_, memory);
  }

  void operator()(const HeadGroup& group, const Gradients& wanted) {
    const TileScope tiles(unit_);
    for (PackedKeys* keys : {&k_, &v_, &k_transposed_}) keys->select(group);
    const Range strips{wanted.keys.begin / side, ceil_div(wanted.keys.end, side)};
    if (wanted.of_k_v) {
      for (AccumulatorTile* sums : {d_k_, d_v_}) {
        std::fill_n(sums + strips.begin * steps_, strips.size() * steps_, AccumulatorTile{});
      }
    }
    for (int64_t head = group.heads.begin; head < group.heads.end; ++head) {
      for (int64_t block = wanted.blocks.begin; block < wanted.blocks.end; ++block) {
        const Range seen = intersect(select(group.sequence, head, block), strips);
        if (!seen.empty()) run_block(seen, wanted);
      }
    }
    if (!wanted.of_k_v) return;
    unpack_strips(d_k_ + strips.begin * steps_, group.part_of(forward_, op_.d_k, wanted.keys));
    unpack_strips(d_v_ + strips.begin * steps_, group.part_of(forward_, op_.d_v, wanted.keys));
  }

 private:
  std::span<QueryPanel> panels() { return {panels_.data(), static_cast<size_t>(panel_count_)}; }

  // Gives the strips from the first that the block sees to the last.
  Range select(int64_t sequence, int64_t head, int64_t block) {
    const int64_t first = block * block_panels;
    panel_count_ = std::min(block_panels, ceil_div(forward_.queries(), side) - first);
    Range seen{forward_.keys(), 0};
    for (int64_t index = first; QueryPanel & panel : panels()) {
      panel.queries.select(sequence, head, index++);
      seen = {std::min(seen.begin, panel.strips().begin), std::max(seen.end, panel.strips().end)};
    }
    return seen;
  }

  // A padding query has zeros for q and d_out, and so adds nothing to d_k and d_v.
  void pack_block() {
    int64_t queries = 0;
    for (QueryPanel& panel : panels()) {
      const QueryBlock& block = panel.queries;
      pack_right(block.part_of(forward_.q), true, panel.q_transposed);
      pack_right(block.part_of(op_.d_out), true, panel.d_out_transposed);
      std::fill_n(panel.log_sum, side, 0.0F);
      std::fill_n(panel.mean, side, 0.0F);
      std::copy_n(block.log_sum(), block.queries(), panel.log_sum);
      kernels_.dot_rows(block.part_of(op_.d_out), block.part_of(forward_.out), panel.mean);
      queries += block.queries();
    }
    const QueryBlock& first = panels_.front().queries;
    pack_right(first.part_of(forward_.q).slice_rows(0, queries), false, q_);
    pack_right(first.part_of(op_.d_out).slice_rows(0, queries), false, d_out_);
  }

  void run_block(Range strips, const Gradients& wanted) {
    pack_block();
    for (int64_t first = strips.begin; first < strips.end;) {
      const Range tile{first, std::min(strips.end, round_up(first + 1, tile_strips))};
      first = tile.end;
      for (int64_t strip = tile.begin; strip < tile.end; ++strip) run_strip(strip, wanted.of_k_v);
      if (wanted.of_q) add_to_d_q(tile);
    }
    if (!wanted.of_q) return;
    for (QueryPanel& panel : panels()) {
      std::fill_n(panel.mean, side, 1.0F);
      unpack_transposed(panel.d_q, panel.mean, panel.queries.part_of(op_.d_q));
    }
  }

  TRIAX_BF16 void run_strip(int64_t strip, bool adds_to_k_v) {
    Range seen_by{0, panel_count_};
    while (!seen_by.empty() && !panels_[seen_by.begin].strips().contains(strip)) ++seen_by.begin;
    while (!seen_by.empty() && !panels_[seen_by.end - 1].strips().contains(strip)) --seen_by.end;
    if (seen_by.empty()) return;
    const int64_t key = strip * side;
    const PackedBlock* const k = k_.panel(key);
    const PackedBlock* const v = v_.panel(key);
    for (int64_t index = seen_by.begin; index < seen_by.end; ++index) {
      const QueryPanel& panel = panels_[index];
      multiply_blocks(unit_, v, panel.d_out_transposed, steps_, nullptr, *d_weights_);
      compute_scores(unit_, panel.queries, key, k, panel.q_transposed, steps_, *scores_);
      differentiate(panel, weights_[index], d_scores_[index], panel.d_scores[strip % tile_strips]);
    }
    for (int64_t step = 0; adds_to_k_v && step < steps_; ++step) {
      const int64_t right = step * panel_count_ + seen_by.begin;
      AccumulatorTile& d_v = d_v_[strip * steps_ + step];
      AccumulatorTile& d_k = d_k_[strip * steps_ + step];
      multiply_blocks(unit_, weights_ + seen_by.begin, d_out_ + right, seen_by.size(), &d_v, d_v);
      multiply_blocks(unit_, d_scores_ + seen_by.begin, q_ + right, seen_by.size(), &d_k, d_k);
    }
  }

  // From scores_ and d_weights_: the weights as a left operand, and d_scores as both.
  TRIAX_BF16_INLINE void differentiate(const QueryPanel& panel, PackedBlock& weights,
                                       PackedBlock& d_left, PackedBlock& d_right) const {
    const __m512 scale = _mm512_set1_ps(static_cast<float>(forward_.scale()));
    const __m512 log2_e = _mm512_set1_ps(std::numbers::log2e_v<float>);
    const __m512 to_exponent = scale * log2_e;
    const __m512 log_sum[] = {_mm512_load_ps(panel.log_sum) * log2_e,
                              _mm512_load_ps(panel.log_sum + half) * log2_e};
    const __m512 mean[] = {_mm512_load_ps(panel.mean) * scale,
                           _mm512_load_ps(panel.mean + half) * scale};
    const AccumulatorTile& scores = *scores_;
    const AccumulatorTile& d_weights = *d_weights_;
    for (int64_t pair = 0; pair < half; ++pair) {
      __m512 d_score[2][2];
      TRIAX_UNROLLED for (int odd = 0; odd < 2; ++odd) {
        const int64_t row = 2 * pair + odd;
        __m512 weight[2];
        TRIAX_UNROLLED for (int h = 0; h < 2; ++h) {
          const __m512 score = _mm512_load_ps(scores.rows[row] + h * half);
          const __m512 d_weight = _mm512_load_ps(d_weights.rows[row] + h * half);
          weight[h] = power_of_two(_mm512_fmsub_ps(score, to_exponent, log_sum[h]));
          d_score[odd][h] = weight[h] * _mm512_fmsub_ps(d_weight, scale, mean[h]);
        }
        weights.lines[row / half][row % half] = narrow(weight[0], weight[1]);
        d_left.lines[row / half][row % half] = narrow(d_score[odd][0], d_score[odd][1]);
      }
      d_right.lines[0][pair] = pair_up(d_score[0][0], d_score[1][0]);
      d_right.lines[1][pair] = pair_up(d_score[0][1], d_score[1][1]);
    }
  }

  TRIAX_BF16 void add_to_d_q(Range tile) {
    for (const QueryPanel& panel : panels()) {
      const Range strips = intersect(tile, panel.strips());
      for (int64_t step = 0; !strips.empty() && step < steps_; ++step) {
        AccumulatorTile& d_q = panel.d_q[step];
        multiply_blocks(unit_, k_transposed_.panel(strips.begin * side, step * side),
                        panel.d_scores + strips.begin % tile_strips, strips.size(),
                        strips.begin == panel.strips().begin ? nullptr : &d_q, d_q);
      }
    }
  }

  Unit unit_;
  const AttentionBackward& op_;
  const Attention& forward_;
  const Kernels& kernels_;
  int64_t steps_;
  PackedKeys k_;
  PackedKeys v_;
  PackedKeys k_transposed_;
  std::vector<QueryPanel> panels_;
  int64_t panel_count_ = 0;
  PackedBlock* q_;  // of the whole block, as right operands
  PackedBlock* d_out_;
  AccumulatorTile* scores_;
  AccumulatorTile* d_weights_;
  PackedBlock* weights_;  // of one strip, as left operands
  PackedBlock* d_scores_;
  AccumulatorTile* d_k_;  // for each strip and step
  AccumulatorTile* d_v_;
};

}  // namespace

BackwardTask backward_pass(Unit unit, const AttentionBackward& op, const Kernels& kernels,
                           BumpAllocator& memory) {
  return TileBackward(unit, op, kernels, memory);
}

}  // namespace triax::runtime::cpu::packed
