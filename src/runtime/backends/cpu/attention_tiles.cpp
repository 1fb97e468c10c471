#include "runtime/backends/cpu/attention_tiles.h"

#include <algorithm>
#include <utility>

#include "runtime/backends/host.h"

namespace triax::runtime::cpu {
namespace {

// The floats that hold a matrix as a Factor. Its sides are multiples of widest_vector.
int64_t factor_size(const TileShape& shape, int64_t rows, int64_t cols) {
  return shape.in_int16 ? rows * cols / 2 + 2 * std::max(rows, cols) : rows * cols;
}

}  // namespace

// int16 needs large tiles to repay each scaling. In fp32, small tiles stay in the cache and waste
// less along the causal diagonal.
TileShape::TileShape(const Method& method, const Attention& op)
    : in_int16(method.uses_int16 && op.q.dtype == DType::bf16 && op.head_size <= scaled_depth),
      queries(in_int16 ? 64 : method.kernels->tile_queries),
      keys(in_int16 ? 128 : 96),
      width(round_up(op.head_size, widest_vector)) {
  queries = std::min(queries, round_up(op.queries(), widest_vector));
  keys = std::min(keys, round_up(op.keys(), widest_vector));
}

AttentionTiles::AttentionTiles(const Method& method, const Attention& op, BumpAllocator& memory)
    : method_(method),
      op_(op),
      shape_(method, op),
      block_(op, shape_.queries, widest_vector, memory),
      scores_(memory.take(DType::fp32, shape_.keys, shape_.queries)),
      score_panels_(memory.take(DType::int32, shape_.in_int16 ? 1 : 0,
                                factor_size(shape_, shape_.keys, shape_.queries))),
      untransposed_(memory.take(DType::fp32, shape_.queries, shape_.width)) {}

Range AttentionTiles::select(const HeadGroup& group, int64_t head, int64_t block) {
  if (std::exchange(group_, group) != group) readable_ = group.readable_keys(op_);
  block_.select(group.sequence, head, block);
  const Range seen = block_.seen_keys();
  return {seen.begin / shape_.keys * shape_.keys, seen.end};
}

void AttentionTiles::convert(const Tensor& in, Depth depth, const Tensor& buffer) const {
  if (shape_.in_int16) {
    return method_.integer->quantize(in, depth == Depth::rows, buffer.row<int32_t>(0));
  }
  if (in.size() != buffer.size()) fill_with_zeros(buffer);
  kernels().copy(in, buffer.slice_rows(0, in.rows).slice_cols(0, in.cols));
}

Factor AttentionTiles::query_factor(const Tensor& like_q, Depth depth, const Tensor& buffer) const {
  const Tensor in = block_.part_of(like_q);
  const bool transposes = !shape_.in_int16 && depth == Depth::cols;
  const Tensor copy =
      (transposes ? untransposed_ : buffer).reshape(block_.padded_queries(), shape_.width);
  convert(in, depth, copy);
  if (shape_.in_int16) return {in, depth, copy.row<int32_t>(0)};
  return {transposes ? transposed(copy, buffer) : copy, Depth::rows};
}

Factor AttentionTiles::score_factor(int64_t key, const Tensor& like_scores, Depth depth) const {
  if (!shape_.in_int16) return {like_scores, depth};
  const Tensor in =
      like_scores.slice_rows(0, seen_keys(key).size()).slice_cols(0, block_.queries());
  convert(in, depth, score_panels_);
  return {in, depth, score_panels_.row<int32_t>(0)};
}

void AttentionTiles::multiply(const Factor& left, const Factor& right, const Tensor& out,
                              bool accumulate) const {
  const Matmul op{.a = left.values,
                  .b = right.values,
                  .out = out,
                  .transpose_a = left.depth == Depth::rows,
                  .accumulate = accumulate};
  if (!shape_.in_int16) return kernels().multiply_tiles(op);
  method_.integer->multiply_panels({left.panels, right.panels, op.depth(), out, accumulate});
}

ScoreTile AttentionTiles::scores(int64_t key, const Factor& k, const Factor& q) const {
  const int64_t rows = round_up(seen_keys(key).size(), widest_vector);
  const ScoreTile tile{.scores = scores_.reshape(rows, block_.padded_queries()),
                       .scale = static_cast<float>(op_.scale()),
                       .cap = static_cast<float>(op_.cap / op_.scale()),
                       .key = static_cast<int32_t>(key),
                       .masked = !block_.sees_all({key, key + rows}),
                       .first_key = block_.first_keys(),
                       .last_key = block_.last_keys()};
  multiply(k, q, tile.scores, false);
  if (tile.cap > 0) kernels().soft_cap({tile.scores, tile.cap}, {{0, rows}, {0, tile.scores.cols}});
  block_.hide_from_later_queries(key, tile.scores);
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

KeyFactors::KeyFactors(const AttentionTiles& tiles, const Tensor& like_k, Depth depth,
                       BumpAllocator& memory)
    : tiles_(tiles),
      whole_(like_k),
      depth_(depth),
      buffers_(memory.take(DType::fp32, ceil_div(tiles.op().keys(), tiles.shape().keys),
                           factor_size(tiles.shape(), tiles.shape().keys, tiles.shape().width))),
      converted_(memory.take(DType::int32, 1, buffers_.rows)) {}

Factor KeyFactors::tile(int64_t key) {
  const TileShape& shape = tiles_.shape();
  auto* const counts = converted_.row<int32_t>(0);
  if (std::exchange(group_, tiles_.group()) != tiles_.group())
    std::fill_n(counts, buffers_.rows, 0);
  // A panel cannot be used for less than its whole depth.
  const Range seen = tiles_.seen_keys(key);
  const Range keys = shape.in_int16 && depth_ == Depth::rows ? seen : tiles_.readable_keys(key);
  const Tensor in = group_->part_of(tiles_.op(), whole_, keys);
  const Tensor buffer = buffers_.slice_rows(key / shape.keys, 1)
                            .reshape(round_up(keys.size(), widest_vector), shape.width);
  if (std::exchange(counts[key / shape.keys], keys.size()) != keys.size()) {
    tiles_.convert(in, depth_, buffer);
  }
  if (shape.in_int16) return {in, depth_, buffer.row<int32_t>(0)};
  return {buffer.slice_rows(0, round_up(seen.size(), widest_vector)), depth_};
}

}  // namespace triax::runtime::cpu
