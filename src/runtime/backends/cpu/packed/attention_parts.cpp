#include "runtime/backends/cpu/packed/attention_parts.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {
namespace {

TRIAX_BF16 void mask_unseen(const QueryBlock& queries, int64_t key, AccumulatorTile& scores) {
  const __m512 unseen = _mm512_set1_ps(-std::numeric_limits<float>::infinity());
  for (int64_t col = 0; col < side; col += half) {
    const __m512i first = _mm512_loadu_si512(queries.first_keys() + col);
    const __m512i last = _mm512_loadu_si512(queries.last_keys() + col);
    for (int64_t row = 0; row < side; ++row) {
      const __m512i index = _mm512_set1_epi32(static_cast<int32_t>(key + row));
      const __mmask16 seen =
          _mm512_mask_cmple_epi32_mask(_mm512_cmpge_epi32_mask(index, first), index, last);
      float* const line = scores.rows[row] + col;
      _mm512_store_ps(line, _mm512_mask_load_ps(unseen, seen, line));
    }
  }
}

// Writes the 16 queries from `query` on. `out` starts at the tile's first column.
TRIAX_BF16 void unpack_half(const AccumulatorTile& tile, const float* factors, int64_t query,
                            const Tensor& out) {
  const __m512 factor = _mm512_loadu_ps(factors + query);
  const __m512i alternate =
      _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8, 23, 7, 22, 6,
                       21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  __m512i pairs[half];
  TRIAX_UNROLLED for (int i = 0; i < half; ++i) {
    const __m512 even = _mm512_mul_ps(_mm512_load_ps(tile.rows[2 * i] + query), factor);
    const __m512 odd = _mm512_mul_ps(_mm512_load_ps(tile.rows[2 * i + 1] + query), factor);
    pairs[i] = _mm512_permutexvar_epi16(alternate, narrow(even, odd));
  }
  transpose_words(pairs);
  const __mmask32 cols = first_lanes(out.cols);
  TRIAX_UNROLLED for (int i = 0; i < half; ++i) {
    if (query + i < out.rows) _mm512_mask_storeu_epi16(out.row<Bf16>(query + i), cols, pairs[i]);
  }
}

TRIAX_BF16 void multiply_scores(Unit unit, const PackedBlock* k, const PackedBlock* q,
                                int64_t steps, AccumulatorTile& scores) {
  multiply_blocks(unit, k, q, steps, nullptr, scores);
}

}  // namespace

PackedKeys::PackedKeys(const Attention& op, const Tensor& like_k, bool transposed,
                       int64_t tile_keys, BumpAllocator& memory)
    : op_(op),
      whole_(like_k),
      transposed_(transposed),
      tile_keys_(tile_keys),
      blocks_(take<PackedBlock>(memory, ceil_div(op.keys(), side) * head_steps(op))),
      is_packed_(memory.take(DType::int32, 1, ceil_div(op.keys(), tile_keys))) {}

void PackedKeys::select(const HeadGroup& group) {
  if (group == group_) return;
  group_ = group;
  readable_ = group.readable_keys(op_);
  std::fill_n(is_packed_.row<int32_t>(0), is_packed_.cols, 0);
}

const PackedBlock* PackedKeys::panel(int64_t key, int64_t col) {
  const int64_t tile = key / tile_keys_;
  const Range keys = intersect(readable_, {tile * tile_keys_, (tile + 1) * tile_keys_});
  PackedBlock* const start = blocks_ + keys.begin / side * head_steps(op_);
  if (std::exchange(is_packed_.row<int32_t>(0)[tile], 1) == 0) {
    pack_left(group_->part_of(op_, whole_, keys), transposed_, start);
  }
  const int64_t strip = (key - keys.begin) / side;
  return start +
         (transposed_ ? col / side * ceil_div(keys.size(), side) + strip : strip * head_steps(op_));
}

void compute_scores(Unit unit, const QueryBlock& queries, int64_t key, const PackedBlock* k,
                    const PackedBlock* q, int64_t steps, AccumulatorTile& scores) {
  multiply_scores(unit, k, q, steps, scores);
  if (!queries.sees_all({key, key + side})) mask_unseen(queries, key, scores);
  queries.hide_from_later_queries(key, Tensor::dense(scores.rows, DType::fp32, side, side));
}

void unpack_transposed(const AccumulatorTile* tiles, const float* factors, const Tensor& out) {
  for (int64_t query = 0; query < out.rows; query += half) {
    for (int64_t col = 0; col < out.cols; col += side) {
      unpack_half(tiles[col / side], factors, query, out.slice_cols(col, out.cols - col));
    }
  }
}

}  // namespace triax::runtime::cpu::packed
