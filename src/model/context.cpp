#include "model/context.h"

namespace triax {

Buffer Context::pick_rows(const Tensor& in, const Tensor& rows) const {
  Buffer picked = take(rows.cols, in.cols);
  stream.run(Embedding{.ids = rows, .table = in, .out = *picked});
  return picked;
}

Range Context::own_rows(int64_t tokens) const {
  return splits_tokens() ? even_part(tokens, tensor_ranks.size(), tensor_ranks.rank())
                         : Range{0, tokens};
}

Buffer Context::reduce(Buffer partial) const {
  if (!splits_tokens()) {
    tensor_ranks.run({Collective::Kind::all_reduce, {*partial}}, stream);
    return partial;
  }
  tensor_ranks.run({Collective::Kind::reduce_scatter, {*partial}}, stream);
  const Range rows = own_rows(partial->rows);
  Buffer own = take(rows.size(), partial->cols);
  stream.run(Copy{.in = partial->slice_rows(rows.begin, rows.size()), .out = *own});
  return own;
}

Buffer Context::gather(const Tensor& own) const {
  if (!splits_tokens()) return {};
  Buffer all = take(own.rows * tensor_ranks.size(), own.cols);
  stream.run(Copy{.in = own, .out = all->slice_rows(own_rows(all->rows).begin, own.rows)});
  tensor_ranks.run({Collective::Kind::all_gather, {*all}}, stream);
  return all;
}

}  // namespace triax
