#include "model/layers/unsplit.h"

#include <numeric>
#include <utility>

#include "runtime/comm/all_to_all.h"

namespace triax::model {

Range share_of(int64_t rows, const Context& context) {
  return even_part(rows, context.tensor_ranks.size(), context.tensor_ranks.rank());
}

void join_rows(const Tensor& own, const Segments& segments, const Tensor& whole,
               const Context& context) {
  using enum runtime::Message::Direction;
  runtime::Group& ranks = context.tensor_ranks;
  std::vector<runtime::Message> pieces;
  int64_t own_row = 0;
  int64_t whole_row = 0;
  for (const int64_t length : segments) {
    const Tensor sent = own.slice_rows(own_row, share_of(length, context).size());
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const Range rows = even_part(length, ranks.size(), rank);
      pieces.push_back({send, rank, sent});
      pieces.push_back({receive, rank, whole.slice_rows(whole_row + rows.begin, rows.size())});
    }
    own_row += sent.rows;
    whole_row += length;
  }
  runtime::all_to_all(ranks, std::move(pieces), context.stream);
}

runtime::Buffer join_rows(const Tensor& own, const Segments& segments, const Context& context) {
  runtime::Buffer whole =
      context.arena.take(own.dtype, std::reduce(segments.begin(), segments.end()), own.cols);
  join_rows(own, segments, *whole, context);
  return whole;
}

runtime::Buffer join_columns(const Tensor& own, const Segments& segments, Range rows,
                             const Context& context) {
  runtime::Group& ranks = context.tensor_ranks;
  runtime::Buffer whole = context.take(rows.size(), ranks.size() * own.cols);
  const runtime::Buffer by_rank = context.take(ranks.size() * own.rows, own.cols);
  context.stream.run(
      runtime::Copy{.in = own, .out = by_rank->slice_rows(ranks.rank() * own.rows, own.rows)});
  ranks.run({runtime::Collective::Kind::all_gather, {*by_rank}}, context.stream);
  for (int64_t first = 0; const int64_t length : segments) {
    const int64_t width = length / ranks.size();
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const Tensor theirs = by_rank->slice_rows(rank * own.rows + rows.begin, rows.size());
      context.stream.run(
          runtime::Copy{.in = theirs.slice_cols(first, width),
                        .out = whole->slice_cols(first * ranks.size() + rank * width, width)});
    }
    first += width;
  }
  return whole;
}

runtime::Buffer unsplit_product(const Tensor& a, const Tensor& b, bool transpose_b,
                                const Segments& depth, const Context& context) {
  const Range rows = share_of(a.rows, context);
  runtime::Buffer all = context.take(a.rows, transpose_b ? b.rows : b.cols);
  const runtime::Buffer left = join_columns(a, depth, rows, context);
  const runtime::Buffer right =
      transpose_b ? join_columns(b, depth, {0, b.rows}, context) : join_rows(b, depth, context);
  const Tensor own = all->slice_rows(rows.begin, rows.size());
  context.multiply({.a = *left, .b = *right, .out = own, .transpose_b = transpose_b});
  join_rows(own, {a.rows}, *all, context);
  return all;
}

}  // namespace triax::model
