#include "model/layers/output_layer.h"

#include <algorithm>
#include <utility>

#include "model/layers/input_layer.h"

namespace triax::model {
namespace {

ParameterSpec output_table_spec(const ModelConfig& model) {
  ParameterSpec spec = token_table_spec(model);
  if (model.tie_embeddings) {
    spec.tie = ParameterSpec::Tie::copy;
  } else {
    spec.name = "output.weight";
  }
  return spec;
}

}  // namespace

OutputLayer::OutputLayer(const Context& context)
    : context_(context),
      norm_(context, "output.norm"),
      table_(output_table_spec(context.model), context.tensor_ranks) {}

runtime::Buffer OutputLayer::forward(runtime::Buffer input, const MicroBatch& batch) {
  LayerNorm::Saved saved;
  runtime::Buffer normed = norm_.forward(*input, saved);
  if (context_.splits_tokens()) normed = context_.gather(*normed);

  if (batch.logits) project(*normed, batch.logits);

  runtime::Buffer d_normed =
      batch.training ? context_.take(normed->rows, normed->cols) : runtime::Buffer();
  const int64_t chunks = std::max<int64_t>(1, normed->rows / context_.tuning.logit_rows);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = even_part(normed->rows, chunks, chunk);
    if (batch.statistics) rank_chunk(*normed, rows, batch);
    if (batch.losses) score_chunk(*normed, *d_normed, rows, batch);
  }
  if (!batch.training) return {};

  runtime::Buffer d_input = context_.reduce(std::move(d_normed));
  norm_.backward_input(*input, *d_input, {}, saved);
  norm_.backward_weights(saved);
  d_input_.emplace(batch.index, std::move(d_input));
  return {};
}

runtime::Buffer OutputLayer::backward_input(runtime::Buffer /*d_output*/, const MicroBatch& batch) {
  return std::move(d_input_.extract(batch.index).mapped());
}

std::vector<Parameter*> OutputLayer::parameters() { return join({norm_.parameters(), {&table_}}); }

void OutputLayer::project(const Tensor& normed, const Tensor& logits) const {
  context_.stream.run(
      runtime::Matmul{.a = normed, .b = table_.weight, .out = logits, .transpose_b = true});
}

runtime::Buffer OutputLayer::take_logits(DType dtype, int64_t rows) const {
  return context_.arena.take(dtype, rows, round_up(table_.rows, context_.tuning.logit_stride_unit));
}

Tensor OutputLayer::unpadded(const runtime::Buffer& logits) const {
  return logits->slice_cols(0, table_.rows);
}

runtime::Buffer OutputLayer::logits_and_statistics(const Tensor& normed, Range rows,
                                                   const Tensor& statistics,
                                                   const MicroBatch& batch) const {
  runtime::Buffer logits = take_logits(DType::fp32, rows.size());
  project(normed.slice_rows(rows.begin, rows.size()), unpadded(logits));
  context_.stream.run(
      runtime::LossStatistics{.logits = unpadded(logits),
                              .targets = batch.targets.slice_cols(rows.begin, rows.size()),
                              .statistics = statistics,
                              .first_id = table_.first_row()});
  return logits;
}

void OutputLayer::rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const {
  const runtime::Buffer logits = logits_and_statistics(
      normed, rows, batch.statistics.slice_rows(rows.begin, rows.size()), batch);
  context_.stream.run(runtime::ArgMax{.in = unpadded(logits),
                                      .out = batch.likeliest.slice_cols(rows.begin, rows.size())});
}

void OutputLayer::score_chunk(const Tensor& normed, const Tensor& d_normed, Range rows,
                              const MicroBatch& batch) const {
  runtime::Stream& stream = context_.stream;
  runtime::Group& ranks = context_.tensor_ranks;
  const int64_t count = rows.size();
  const Tensor hidden = normed.slice_rows(rows.begin, count);
  const Tensor targets = batch.targets.slice_cols(rows.begin, count);

  const runtime::Buffer statistics = context_.arena.take(DType::fp32, ranks.size() * count, 3);
  const runtime::Buffer logits = logits_and_statistics(
      normed, rows, statistics->slice_rows(ranks.rank() * count, count), batch);
  ranks.run({runtime::Collective::Kind::all_gather, {*statistics}}, stream);

  // In fp32 the gradient overwrites the logits.
  const bool rounds = d_normed && context_.dtype != DType::fp32;
  const runtime::Buffer rounded = rounds ? take_logits(context_.dtype, count) : runtime::Buffer();
  const Tensor d_logits = d_normed ? unpadded(rounds ? rounded : logits) : Tensor();
  stream.run(runtime::Loss{.logits = unpadded(logits),
                           .targets = targets,
                           .statistics = *statistics,
                           .losses = batch.losses.slice_cols(rows.begin, count),
                           .d_logits = d_logits,
                           .first_id = table_.first_row(),
                           .scale = batch.loss_scale});
  if (!d_normed) return;

  stream.run(runtime::Matmul{
      .a = d_logits, .b = table_.weight, .out = d_normed.slice_rows(rows.begin, count)});
  stream.run(runtime::Matmul{
      .a = d_logits, .b = hidden, .out = table_.gradient, .transpose_a = true, .accumulate = true});
}

}  // namespace triax::model
