#include "runtime/backends/cpu/attention_tiles.h"

#include <algorithm>
#include <cmath>

#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/host.h"

namespace triax::runtime::cpu {

// oneDNN needs large tiles to repay each call. With our own kernels, small tiles stay in the cache
// and waste less along the causal diagonal.
TileShape::TileShape(const Method& method, const Attention& op)
    : queries(
          std::min<int64_t>(method.onednn_fp32 ? 128 : 32, round_up(op.queries(), widest_vector))),
      keys(std::min<int64_t>(method.onednn_fp32 ? 256 : 96, round_up(op.keys(), widest_vector))),
      width(round_up(op.head_size, widest_vector)) {}

AttentionTiles::AttentionTiles(const Method& method, const Attention& op, Worker& worker,
                               BumpAllocator& memory)
    : method_(method),
      op_(op),
      worker_(worker),
      shape_(method, op),
      block_(op, shape_.queries, widest_vector, memory),
      k_(memory.take(DType::fp32, round_up(op.keys(), widest_vector), shape_.width)),
      v_(memory.take(DType::fp32, k_.rows, shape_.width)),
      is_packed_(memory.take(DType::int32, 1, ceil_div(op.keys(), shape_.keys))),
      scores_(memory.take(DType::fp32, shape_.keys, shape_.queries)),
      untransposed_(memory.take(DType::fp32, shape_.queries, shape_.width)) {}

void AttentionTiles::multiply(const Matmul& op) const { multiply_tiles(method_, worker_, op); }

Range AttentionTiles::select(const HeadGroup& group, int64_t head, int64_t block) {
  if (group != group_) {
    group_ = group;
    readable_keys_ = group.readable_keys(op_);
    std::fill_n(is_packed_.row<int32_t>(0), is_packed_.cols, 0);
  }
  block_.select(group.sequence, head, block);
  const Range seen = block_.seen_keys();
  return {seen.begin / shape_.keys * shape_.keys, seen.end};
}

void AttentionTiles::pack_rows(const Tensor& in, const Tensor& out) const {
  if (in.size() != out.size()) fill_with_zeros(out);
  kernels().copy(in, out.slice_rows(0, in.rows).slice_cols(0, in.cols));
}

Tensor AttentionTiles::pack_block(const Tensor& like_q, const Tensor& buffer) const {
  const Tensor tile = buffer.reshape(block_.padded_queries(), shape_.width);
  pack_rows(block_.part_of(like_q), tile);
  return tile;
}

Tensor AttentionTiles::transposed(const Tensor& tile, const Tensor& buffer) const {
  const Tensor result = buffer.reshape(tile.cols, tile.rows);
  kernels().transpose(tile, result);
  return result;
}

void AttentionTiles::unpack_block(const Tensor& tile, const Tensor& like_q) const {
  const Tensor rows = transposed(tile, untransposed_);
  kernels().copy(rows.slice_rows(0, block_.queries()).slice_cols(0, op_.head_size),
                 block_.part_of(like_q));
}

AttentionTiles::KeyTile AttentionTiles::key_tile(int64_t key) {
  int32_t& is_packed = is_packed_.row<int32_t>(0)[key / shape_.keys];
  if (is_packed == 0) {
    const Range keys = intersect(readable_keys_, {key, key + shape_.keys});
    for (const auto& [in, out] : {std::pair(op_.k, k_), std::pair(op_.v, v_)}) {
      pack_rows(group_->part_of(op_, in, keys),
                out.slice_rows(key, round_up(keys.size(), widest_vector)));
    }
    is_packed = 1;
  }
  const int64_t rows = round_up(std::min(shape_.keys, block_.seen_keys().end - key), widest_vector);
  return {k_.slice_rows(key, rows), v_.slice_rows(key, rows)};
}

ScoreTile AttentionTiles::scores(int64_t key, const Tensor& k, const Tensor& q_transposed) const {
  const ScoreTile tile{.scores = scores_.reshape(k.rows, block_.padded_queries()),
                       .scale = 1 / std::sqrt(static_cast<float>(op_.head_size)),
                       .key = static_cast<int32_t>(key),
                       .masked = !block_.sees_all({key, key + k.rows}),
                       .first_key = block_.first_keys(),
                       .last_key = block_.last_keys()};
  multiply({.a = k, .b = q_transposed, .out = tile.scores});
  block_.hide_from_later_queries(key, tile.scores);
  return tile;
}

}  // namespace triax::runtime::cpu
