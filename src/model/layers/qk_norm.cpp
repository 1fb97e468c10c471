#include "model/layers/qk_norm.h"

#include "model/layers/unsplit.h"

namespace triax::model {

QkNorm::QkNorm(const Context& context, const std::string& name, int64_t width)
    : context_(context),
      row_width_(context.model.qk_norm_width(width)),
      gathered_ranks_(context.model.block.attention.qk_norm_spans_heads || context.unsplits()
                          ? context.tensor_ranks.size()
                          : 1),
      norm_(context, name,
            {.width = row_width_, .ranks_differ = gathered_ranks_ < context.tensor_ranks.size()}) {}

void QkNorm::forward(const Tensor& values, Saved& saved) const {
  saved.input = gather(values);
  scatter(*norm_.forward(as_rows(*saved.input), saved.norm), values);
}

void QkNorm::backward_input(const Tensor& gradient, Saved& saved) const {
  const runtime::Buffer rows = gather(gradient);
  norm_.backward_input(as_rows(*saved.input), as_rows(*rows), {}, saved.norm);
  scatter(*rows, gradient);
  saved.input = {};
}

runtime::Buffer QkNorm::gather(const Tensor& own) const {
  if (gathered_ranks_ > 1) {
    return join_columns(own, {gathered_ranks_ * own.cols}, {0, own.rows}, context_);
  }
  return context_.copy_of(own);
}

void QkNorm::scatter(const Tensor& rows, const Tensor& own) const {
  const int64_t first = context_.tensor_ranks.rank() % gathered_ranks_ * own.cols;
  const Tensor by_token = rows.reshape(own.rows, gathered_ranks_ * own.cols);
  context_.stream.run(runtime::Copy{.in = by_token.slice_cols(first, own.cols), .out = own});
}

}  // namespace triax::model
