#include "model/layers/context.h"

#include "base/error.h"

namespace triax::model {

runtime::Buffer Context::copy_of(const Tensor& in) const {
  runtime::Buffer copy = take(in.rows, in.cols);
  stream.run(runtime::Copy{.in = in, .out = *copy});
  return copy;
}

runtime::Buffer Context::pick_rows(const Tensor& in, const Tensor& rows) const {
  runtime::Buffer picked = take(rows.cols, in.cols);
  stream.run(runtime::Embedding{.ids = rows, .table = in, .out = *picked});
  return picked;
}

Range Context::own_rows(int64_t tokens) const {
  return splits_tokens() ? even_part(tokens, tensor_ranks.size(), tensor_ranks.rank())
                         : Range{0, tokens};
}

runtime::Buffer Context::keep_own_rows(runtime::Buffer all) const {
  if (!splits_tokens()) return all;
  const Range rows = own_rows(all->rows);
  return copy_of(all->slice_rows(rows.begin, rows.size()));
}

runtime::Buffer Context::reduce(runtime::Buffer partial) const {
  using enum runtime::Collective::Kind;
  tensor_ranks.run({splits_tokens() ? reduce_scatter : all_reduce, {*partial}}, stream);
  return keep_own_rows(std::move(partial));
}

runtime::Buffer Context::gather(const Tensor& own) const {
  if (!splits_tokens()) return {};
  runtime::Buffer all = take(own.rows * tensor_ranks.size(), own.cols);
  stream.run(runtime::Copy{.in = own, .out = all->slice_rows(own_rows(all->rows).begin, own.rows)});
  tensor_ranks.run({runtime::Collective::Kind::all_gather, {*all}}, stream);
  return all;
}

void check_head_size(const ModelConfig& model, const runtime::DeviceTuning& tuning) {
  if (model.head_size() <= tuning.widest_head) return;
  throw InputError(
      "the model's attention heads have {} columns, and this GPU takes at most {}; use more heads, "
      "or the CPU",
      model.head_size(), tuning.widest_head);
}

}  // namespace triax::model
