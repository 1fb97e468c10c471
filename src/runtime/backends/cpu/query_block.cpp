#include "runtime/backends/cpu/query_block.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace triax::runtime::cpu {

Range visible_keys(const Attention& op, int64_t row) {
  const int64_t first = op.first_key ? op.first_key.row<int32_t>(0)[row] : 0;
  const int64_t last = op.last_key ? op.last_key.row<int32_t>(0)[row]
                                   : row % op.queries() + op.keys() - op.queries();
  ensure(0 <= first && first <= last && last < op.keys(), "a query sees keys of its sequence");
  return {op.first_in_window(first, last), last + 1};
}

Range HeadGroup::readable_keys(const Attention& op) const {
  if (!op.last_key) return {0, op.keys()};
  const int32_t* last_keys = op.last_key.row<int32_t>(0) + sequence * op.queries();
  const int64_t largest = *std::max_element(last_keys, last_keys + op.queries());
  return {0, std::min(op.keys(), largest + 1)};
}

QueryBlock::QueryBlock(const Attention& op, int64_t capacity, int64_t unit, BumpAllocator& memory)
    : op_(op),
      unit_(unit),
      first_key_(memory.take(DType::int32, 1, capacity)),
      last_key_(memory.take(DType::int32, 1, capacity)) {}

void QueryBlock::select(int64_t sequence, int64_t head, int64_t index) {
  sequence_ = sequence;
  head_ = head;
  const int64_t capacity = first_key_.cols;
  queries_ = intersect({0, op_.queries()}, {index * capacity, (index + 1) * capacity});
  seen_by_any_ = {op_.keys(), 0};
  seen_by_all_ = {0, op_.keys()};
  const int64_t first_row = sequence * op_.queries() + queries_.begin;
  for (int64_t i = 0; i < padded_queries(); ++i) {
    const Range keys = visible_keys(op_, first_row + std::min(i, queries() - 1));
    first_key_.row<int32_t>(0)[i] = static_cast<int32_t>(keys.begin);
    last_key_.row<int32_t>(0)[i] = static_cast<int32_t>(keys.end - 1);
    seen_by_any_ = {std::min(seen_by_any_.begin, keys.begin), std::max(seen_by_any_.end, keys.end)};
    seen_by_all_ = intersect(seen_by_all_, keys);
  }
}

Tensor QueryBlock::part_of(const Tensor& like_q) const {
  return like_q.slice_rows(sequence_ * op_.queries() + queries_.begin, queries())
      .slice_cols(head_ * op_.head_size, op_.head_size);
}

float* QueryBlock::log_sum() const {
  return op_.log_sum.row<float>(sequence_ * op_.heads() + head_) + queries_.begin;
}

std::span<const int32_t> QueryBlock::last_queries(Range keys) const {
  return {op_.last_query.row<int32_t>(0) + sequence_ * op_.keys() + keys.begin,
          static_cast<size_t>(intersect(keys, {0, seen_by_any_.end}).size())};
}

bool QueryBlock::is_hidden(Range keys) const {
  return op_.last_query && std::ranges::max(last_queries(keys)) < queries_.begin;
}

void QueryBlock::hide_from_later_queries(int64_t key, const Tensor& scores) const {
  if (!op_.last_query) return;
  int64_t row = 0;
  for (const int32_t last_query : last_queries({key, key + scores.rows})) {
    float* const line = scores.row<float>(row++);
    const int64_t seen_by = std::max<int64_t>(0, last_query + 1 - queries_.begin);
    if (seen_by >= queries()) continue;
    std::fill(line + seen_by, line + scores.cols, -std::numeric_limits<float>::infinity());
  }
}

}  // namespace triax::runtime::cpu
