#include "model/layers/head_exchange.h"

#include <algorithm>
#include <utility>

#include "runtime/comm/all_to_all.h"

namespace triax::model {
namespace {

using enum runtime::Message::Direction;

// Query heads for each key head.
int64_t group_of(const ModelConfig& model) {
  return model.block.attention.heads / model.block.attention.kv_heads;
}

}  // namespace

HeadExchange::HeadExchange(const Context& context, int ranks) : context_(context) {
  const int64_t size = context.model.head_size();
  const int64_t group = group_of(context.model);
  for (int rank = 0; rank < ranks; ++rank) {
    const Range heads =
        even_part(context.model.block.attention.heads / context.tensor_ranks.size(), ranks, rank);
    shares_.push_back({{heads.begin * size, heads.end * size},
                       {heads.begin / group * size, ceil_div(heads.end, group) * size}});
  }
}

// At most three: the end of a group, whole groups, and the start of one.
std::vector<HeadExchange::HeadRun> HeadExchange::runs() const {
  const int64_t size = context_.model.head_size();
  const int64_t group = group_of(context_.model) * size;
  const auto [queries, keys] = own();
  std::vector<HeadRun> found;
  for (int64_t first = queries.begin; first < queries.end;) {
    const bool is_whole = first % group == 0 && first + group <= queries.end;
    const int64_t end =
        is_whole ? queries.end / group * group : std::min(queries.end, round_up(first + 1, group));
    found.push_back(
        {{first - queries.begin, end - queries.begin},
         {first / group * size - keys.begin, ceil_div(end, group) * size - keys.begin}});
    first = end;
  }
  return found;
}

std::vector<Range> HeadExchange::columns_of(int rank, Contents contents) const {
  const auto [queries, keys] = shares_[rank];
  if (contents == Contents::queries) return {queries};
  const int64_t first_key = shares_.back().queries.end;
  const int64_t first_value = first_key + shares_.back().keys.end;
  return {queries,
          {first_key + keys.begin, first_key + keys.end},
          {first_value + keys.begin, first_value + keys.end}};
}

runtime::FlatBuffer HeadExchange::take_pieces(int64_t rows, Contents contents) const {
  std::vector<runtime::FlatBuffer::Shape> shapes;
  for (int rank = 0; rank < std::ssize(shares_); ++rank) {
    const auto [queries, keys] = shares_[rank];
    const bool is_own = rank == context_.context_ranks.rank();  // which needs no staging
    shapes.push_back(
        {is_own ? 0 : rows, queries.size() + (contents == Contents::qkv ? 2 * keys.size() : 0)});
  }
  return {context_.arena, context_.dtype, shapes};
}

runtime::Buffer HeadExchange::to_heads(const Tensor& by_tokens, Contents contents) const {
  runtime::Group& ranks = context_.context_ranks;
  const int64_t rows = by_tokens.rows;
  runtime::Buffer by_heads = context_.take(
      rows * ranks.size(), query_width() + (contents == Contents::qkv ? 2 * key_width() : 0));
  const runtime::FlatBuffer staged = take_pieces(rows, contents);
  std::vector<runtime::Message> pieces;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Tensor theirs = by_heads->slice_rows(rank * rows, rows);
    const Tensor piece = rank == ranks.rank() ? theirs : staged[rank];
    for (int64_t first = 0; const Range cols : columns_of(rank, contents)) {
      context_.stream.run(runtime::Copy{.in = by_tokens.slice_cols(cols.begin, cols.size()),
                                        .out = piece.slice_cols(first, cols.size())});
      first += cols.size();
    }
    pieces.insert(pieces.end(), {{send, rank, piece}, {receive, rank, theirs}});
  }
  runtime::all_to_all(ranks, std::move(pieces), context_.stream);
  return by_heads;
}

runtime::Buffer HeadExchange::to_tokens(const Tensor& by_heads, Contents contents) const {
  runtime::Group& ranks = context_.context_ranks;
  const int64_t rows = by_heads.rows / ranks.size();
  runtime::Buffer by_tokens =
      context_.take(rows, columns_of(ranks.size() - 1, contents).back().end);
  const runtime::FlatBuffer staged = take_pieces(rows, contents);
  const auto piece_of = [&](int rank) {
    return rank == ranks.rank() ? by_heads.slice_rows(rank * rows, rows) : staged[rank];
  };
  std::vector<runtime::Message> pieces;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    pieces.insert(pieces.end(), {{send, rank, by_heads.slice_rows(rank * rows, rows)},
                                 {receive, rank, piece_of(rank)}});
  }
  runtime::all_to_all(ranks, std::move(pieces), context_.stream);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<Range> columns = columns_of(rank, contents);
    for (int64_t part = 0, first = 0; part < std::ssize(columns); first += columns[part++].size()) {
      const Tensor in = piece_of(rank).slice_cols(first, columns[part].size());
      const Tensor out = by_tokens->slice_cols(columns[part].begin, in.cols);
      // Of a key head that the rank before has too.
      const int64_t shared =
          rank > 0 ? columns_of(rank - 1, contents)[part].end - columns[part].begin : 0;
      if (shared > 0)
        runtime::add_to(out.slice_cols(0, shared), in.slice_cols(0, shared), context_.stream);
      context_.stream.run(runtime::Copy{.in = in.slice_cols(shared, in.cols - shared),
                                        .out = out.slice_cols(shared, in.cols - shared)});
    }
  }
  return by_tokens;
}

}  // namespace triax::model
