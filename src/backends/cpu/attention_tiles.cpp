#include "backends/cpu/attention_tiles.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/matmul.h"
#include "base/error.h"

namespace triax::cpu {

Range visible_keys(const Attention& op, int64_t row) {
  const int64_t first = op.first_key ? op.first_key.row<int32_t>(0)[row] : 0;
  const int64_t last = op.last_key ? op.last_key.row<int32_t>(0)[row]
                                   : row % op.queries() + op.keys() - op.queries();
  ensure(0 <= first && first <= last && last < op.keys(), "a query sees keys of its sequence");
  return {first, last + 1};
}

// oneDNN needs large tiles to repay each call, and takes bf16 as it is. Our own kernels compute in
// fp32, and small tiles stay in their cache and waste less along the causal diagonal.
TileShape::TileShape(const Method& method, const Attention& op)
    : dtype(method.onednn_fp32 ? op.q.dtype : DType::fp32),
      queries(
          std::min<int64_t>(method.onednn_fp32 ? 128 : 32, round_up(op.queries(), widest_vector))),
      keys(std::min<int64_t>(method.onednn_fp32 ? 256 : 96, round_up(op.keys(), widest_vector))),
      width(round_up(op.head_size, widest_vector)) {}

Tensor Carver::take(DType dtype, int64_t rows, int64_t cols) {
  const Tensor piece =
      Tensor::dense(memory_ != nullptr ? memory_ + used_ : nullptr, dtype, rows, cols);
  used_ += round_up(piece.bytes(), 64);
  return piece;
}

AttentionTiles::AttentionTiles(const Method& method, const Attention& op, Worker& worker,
                               Carver& carver)
    : method_(method),
      op_(op),
      worker_(worker),
      shape_(method, op),
      k_(carver.take(shape_.dtype, round_up(op.keys(), widest_vector), shape_.width)),
      v_(carver.take(shape_.dtype, k_.rows, shape_.width)),
      is_packed_(carver.take(DType::int32, 1, ceil_div(op.keys(), shape_.keys))),
      first_key_(carver.take(DType::int32, 1, shape_.queries)),
      last_key_(carver.take(DType::int32, 1, shape_.queries)),
      scores_(carver.take(DType::fp32, shape_.keys, shape_.queries)),
      weights_(shape_.dtype == DType::fp32
                   ? scores_
                   : carver.take(shape_.dtype, shape_.keys, shape_.queries)),
      untransposed_(carver.take(DType::fp32, shape_.queries, shape_.width)) {}

void AttentionTiles::multiply(const Matmul& op) const { multiply_tiles(method_, worker_, op); }

void AttentionTiles::select_keys(int64_t sequence, int64_t kv_head) {
  if (sequence == sequence_ && kv_head == kv_head_) return;
  sequence_ = sequence;
  kv_head_ = kv_head;
  std::fill_n(is_packed_.row<int32_t>(0), is_packed_.cols, 0);
  readable_keys_ = op_.keys();
  if (op_.last_key) {
    const int32_t* last_keys = op_.last_key.row<int32_t>(0) + sequence * op_.queries();
    const int64_t largest = *std::max_element(last_keys, last_keys + op_.queries());
    readable_keys_ = std::min(readable_keys_, largest + 1);
  }
}

Range AttentionTiles::select(int64_t sequence, int64_t head, int64_t block) {
  select_keys(sequence, head / (op_.heads() / op_.kv_heads()));
  head_ = head;
  queries_ = {block * shape_.queries, std::min(op_.queries(), (block + 1) * shape_.queries)};
  seen_by_any_ = {op_.keys(), 0};
  seen_by_all_ = {0, op_.keys()};
  for (int64_t i = 0; i < padded_queries(); ++i) {
    // Padding sees what the last query sees.
    const int64_t query = std::min(queries_.begin + i, queries_.end - 1);
    const Range keys = visible_keys(op_, sequence * op_.queries() + query);
    first_key_.row<int32_t>(0)[i] = static_cast<int32_t>(keys.begin);
    last_key_.row<int32_t>(0)[i] = static_cast<int32_t>(keys.end - 1);
    seen_by_any_ = {std::min(seen_by_any_.begin, keys.begin), std::max(seen_by_any_.end, keys.end)};
    seen_by_all_ = intersect(seen_by_all_, keys);
  }
  return {seen_by_any_.begin / shape_.keys * shape_.keys, seen_by_any_.end};
}

Tensor AttentionTiles::block_of(const Tensor& like_q) const {
  return like_q.slice_rows(sequence_ * op_.queries() + queries_.begin, queries())
      .slice_cols(head_ * op_.head_size, op_.head_size);
}

float* AttentionTiles::log_sum() const {
  return op_.log_sum.row<float>(sequence_ * op_.heads() + head_) + queries_.begin;
}

void AttentionTiles::pack_rows(const Tensor& in, const Tensor& out) const {
  if (in.size() != out.size()) std::fill_n(out.data, out.bytes(), std::byte{0});
  kernels().copy(in, out.slice_rows(0, in.rows).slice_cols(0, in.cols));
}

Tensor AttentionTiles::pack_block(const Tensor& like_q, const Tensor& buffer) const {
  const Tensor tile = buffer.reshape(padded_queries(), shape_.width);
  pack_rows(block_of(like_q), tile);
  return tile;
}

Tensor AttentionTiles::transposed(const Tensor& tile, const Tensor& buffer) const {
  const Tensor result = buffer.reshape(tile.cols, tile.rows);
  kernels().transpose(tile, result);
  return result;
}

void AttentionTiles::unpack_block(const Tensor& tile, const Tensor& like_q) const {
  const Tensor rows = transposed(tile, untransposed_);
  kernels().copy(rows.slice_rows(0, queries()).slice_cols(0, op_.head_size), block_of(like_q));
}

std::span<const int32_t> AttentionTiles::last_queries(int64_t key) const {
  return {op_.last_query.row<int32_t>(0) + sequence_ * op_.keys() + key,
          static_cast<size_t>(std::min(shape_.keys, seen_by_any_.end - key))};
}

bool AttentionTiles::is_hidden(int64_t key) const {
  return op_.last_query && std::ranges::max(last_queries(key)) < queries_.begin;
}

void AttentionTiles::hide_from_later_queries(const ScoreTile& tile) const {
  int64_t row = 0;
  for (const int32_t last_query : last_queries(tile.key)) {
    float* const scores = tile.scores.row<float>(row++);
    const int64_t seen_by = std::max<int64_t>(0, last_query + 1 - queries_.begin);
    if (seen_by >= queries()) continue;
    std::fill(scores + seen_by, scores + tile.scores.cols, -std::numeric_limits<float>::infinity());
  }
}

AttentionTiles::KeyTile AttentionTiles::key_tile(int64_t key) {
  int32_t& is_packed = is_packed_.row<int32_t>(0)[key / shape_.keys];
  if (is_packed == 0) {
    const int64_t count = std::min(shape_.keys, readable_keys_ - key);
    for (const auto& [in, out] : {std::pair(op_.k, k_), std::pair(op_.v, v_)}) {
      pack_rows(in.slice_rows(sequence_ * op_.keys() + key, count)
                    .slice_cols(kv_head_ * op_.head_size, op_.head_size),
                out.slice_rows(key, round_up(count, widest_vector)));
    }
    is_packed = 1;
  }
  const int64_t rows = round_up(std::min(shape_.keys, seen_by_any_.end - key), widest_vector);
  return {k_.slice_rows(key, rows), v_.slice_rows(key, rows)};
}

ScoreTile AttentionTiles::scores(int64_t key, const Tensor& k, const Tensor& q_transposed) const {
  const ScoreTile tile{.scores = scores_.reshape(k.rows, padded_queries()),
                       .weights = weights_.reshape(k.rows, padded_queries()),
                       .scale = 1 / std::sqrt(static_cast<float>(op_.head_size)),
                       .key = static_cast<int32_t>(key),
                       .masked = key < seen_by_all_.begin || key + k.rows > seen_by_all_.end,
                       .first_key = first_key_.row<int32_t>(0),
                       .last_key = last_key_.row<int32_t>(0)};
  multiply({.a = k, .b = q_transposed, .out = tile.scores});
  if (op_.last_query) hide_from_later_queries(tile);
  return tile;
}

}  // namespace triax::cpu
