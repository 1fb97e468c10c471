#include "model/layers/qk_norm.h"

namespace triax::model {

QkNorm::QkNorm(const Context& context, const std::string& name, int64_t width)
    : context_(context),
      row_width_(context.model.qk_norm_width(width)),
      gathered_ranks_(
          context.model.block.attention.qk_norm_spans_heads ? context.tensor_ranks.size() : 1),
      norm_(context, name,
            {.width = row_width_, .ranks_differ = gathered_ranks_ < context.tensor_ranks.size()}) {}

void QkNorm::forward(const Tensor& values, Saved& saved) const {
  saved.input = to_rows(values);
  from_rows(*norm_.forward(*saved.input, saved.norm), values);
}

void QkNorm::backward_input(const Tensor& gradient, Saved& saved) const {
  const runtime::Buffer rows = to_rows(gradient);
  norm_.backward_input(*saved.input, *rows, {}, saved.norm);
  from_rows(*rows, gradient);
  saved.input = {};
}

runtime::Buffer QkNorm::to_rows(const Tensor& own) const {
  runtime::Stream& stream = context_.stream;
  runtime::Buffer rows = context_.take(gathered_ranks_ * own.size() / row_width_, row_width_);
  if (gathered_ranks_ == 1) {
    stream.run(runtime::Copy{.in = own, .out = rows->reshape(own.rows, own.cols)});
    return rows;
  }
  const runtime::Buffer by_rank = context_.take(gathered_ranks_ * own.rows, own.cols);
  const auto part_of = [&](int rank) { return by_rank->slice_rows(rank * own.rows, own.rows); };
  stream.run(runtime::Copy{.in = own, .out = part_of(context_.tensor_ranks.rank())});
  context_.tensor_ranks.run({runtime::Collective::Kind::all_gather, {*by_rank}}, stream);
  for (int rank = 0; rank < gathered_ranks_; ++rank) {
    stream.run(
        runtime::Copy{.in = part_of(rank), .out = rows->slice_cols(rank * own.cols, own.cols)});
  }
  return rows;
}

void QkNorm::from_rows(const Tensor& rows, const Tensor& own) const {
  const int64_t first = context_.tensor_ranks.rank() % gathered_ranks_ * own.cols;
  const Tensor by_token = rows.reshape(own.rows, gathered_ranks_ * own.cols);
  context_.stream.run(runtime::Copy{.in = by_token.slice_cols(first, own.cols), .out = own});
}

}  // namespace triax::model
