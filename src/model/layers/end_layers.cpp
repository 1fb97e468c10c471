#include "model/layers/end_layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/layers/linear.h"

namespace triax::model {
namespace {

constexpr std::string_view embedding_site = "embedding";

ParameterSpec table_spec(std::string name, int64_t rows, const ModelConfig& model) {
  return {.name = std::move(name),
          .role = Role::embedding,
          .rows = rows,
          .cols = model.hidden,
          .split = ParameterSpec::Split::rows,
          .deviation = static_cast<float>(model.init_std)};
}

// The output layer's matrix has the same description, but for its name and tie.
ParameterSpec token_table_spec(const ModelConfig& model) {
  ParameterSpec spec = table_spec("embedding.tokens", model.vocab, model);
  if (model.tie_embeddings) spec.tie = ParameterSpec::Tie::original;
  return spec;
}

ParameterSpec output_table_spec(const ModelConfig& model) {
  ParameterSpec spec = token_table_spec(model);
  if (model.tie_embeddings) {
    spec.tie = ParameterSpec::Tie::copy;
  } else {
    spec.name = "output.weight";
  }
  return spec;
}

// It is its own gradient.
void scale_embedding(const Tensor& values, const Context& context) {
  if (!context.model.ends.scales_embedding) return;
  const auto factor = static_cast<float>(std::sqrt(context.model.hidden));
  context.stream.run(runtime::ScaledSum{.a = values, .out = values, .a_factor = factor});
}

}  // namespace

InputLayer::InputLayer(const Context& context)
    : context_(context),
      tokens_(token_table_spec(context.model), context.tensor_ranks,
              context.tuning.vocabulary_unit) {
  if (context.model.rotates()) return;
  positions_.emplace(table_spec("embedding.positions", context.model.max_positions, context.model),
                     context.tensor_ranks);
}

runtime::Buffer InputLayer::forward(runtime::Buffer /*input*/, const MicroBatch& batch) {
  runtime::Buffer partial = context_.take(batch.tokens(), context_.model.hidden);
  context_.stream.run(runtime::Embedding{.ids = batch.ids,
                                         .table = tokens_.weight,
                                         .out = *partial,
                                         .first_id = tokens_.first_row(),
                                         .table_scales = tokens_.scales,
                                         .table_columns = tokens_.columns});
  if (positions_) {
    context_.stream.run(runtime::Embedding{.ids = batch.positions,
                                           .table = positions_->weight,
                                           .out = *partial,
                                           .first_id = positions_->first_row(),
                                           .accumulate = true});
  }
  runtime::Buffer output = context_.reduce(std::move(partial));
  scale_embedding(*output, context_);
  const runtime::Dropout dropout = dropout_at(embedding_site, batch, context_);
  if (dropout.probability > 0) {
    context_.stream.run(runtime::AddBranch{.branch = *output, .out = *output, .dropout = dropout});
  }
  return output;
}

runtime::Buffer InputLayer::backward_input(runtime::Buffer d_output, const MicroBatch& batch) {
  runtime::Buffer d_sum =
      gradient_before_dropout(*d_output, dropout_at(embedding_site, batch, context_), context_);
  scale_embedding(value_or(d_sum, *d_output), context_);
  d_sum_.emplace(batch.index, d_sum ? std::move(d_sum) : std::move(d_output));
  return {};
}

void InputLayer::backward_weights(const MicroBatch& batch) {
  const auto add_rows = [&](const Tensor& ids, const Parameter& table) {
    if (!table.gradient) return;
    context_.stream.run(runtime::EmbeddingBackward{.ids = ids,
                                                   .d_out = *d_sum_.at(batch.index),
                                                   .d_table = table.gradient,
                                                   .first_id = table.first_row()});
  };
  add_rows(batch.ids, tokens_);
  if (positions_) add_rows(batch.positions, *positions_);
  d_sum_.erase(batch.index);
}

OutputLayer::OutputLayer(const Context& context)
    : context_(context),
      norm_(context, "output.norm"),
      table_(output_table_spec(context.model), context.tensor_ranks,
             context.tuning.vocabulary_unit) {}

runtime::Buffer OutputLayer::forward(runtime::Buffer input, const MicroBatch& batch) {
  LayerNorm::Saved saved;
  runtime::Buffer normed = norm_.forward(*input, saved);
  if (context_.splits_tokens()) normed = context_.gather(*normed);

  if (batch.logits) project(*normed, batch.logits);
  if (batch.learned_rows) normed = context_.pick_rows(*normed, batch.learned_rows);
  const Range scored{0, batch.learned_rows ? batch.learned : normed->rows};

  runtime::Buffer d_normed =
      batch.training ? context_.take(normed->rows, normed->cols) : runtime::Buffer();
  // Context ranks are there to save memory, so their chunks are smaller.
  const int64_t least_rows = ceil_div(context_.tuning.logit_rows, std::min(batch.context_parts, 4));
  const int64_t chunks = std::max<int64_t>(1, normed->rows / least_rows);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = even_part(normed->rows, chunks, chunk);
    if (batch.statistics) rank_chunk(*normed, rows, batch);
    if (batch.losses) score_chunk(*normed, *d_normed, intersect(rows, scored), rows.size(), batch);
  }
  if (!batch.training) return {};

  if (batch.learned_rows) d_normed = context_.pick_rows(*d_normed, batch.learned_places);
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

// `logits` may have the padding's columns, which become zeros.
void OutputLayer::project(const Tensor& normed, const Tensor& logits) const {
  const bool is_padded = logits.cols > table_.rows;
  context_.stream.run(
      runtime::Matmul{.a = normed,
                      .b = is_padded ? table_.padded(table_.weight) : table_.weight,
                      .out = logits,
                      .transpose_b = true,
                      .b_scales = is_padded ? table_.padded(table_.scales) : table_.scales});
  const auto cap = static_cast<float>(context_.model.ends.logit_cap);
  if (cap > 0) context_.stream.run(runtime::SoftCap{logits, cap});
}

Tensor OutputLayer::unpadded(const Tensor& logits) const {
  return logits.slice_cols(0, table_.rows);
}

void OutputLayer::find_statistics(const Tensor& logits, const Tensor& targets,
                                  const Tensor& statistics) const {
  context_.stream.run(runtime::LossStatistics{.logits = unpadded(logits),
                                              .targets = targets,
                                              .statistics = statistics,
                                              .first_id = table_.first_row()});
}

void OutputLayer::rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const {
  const runtime::Buffer logits = context_.arena.take(DType::fp32, rows.size(), table_.padded_rows);
  project(normed.slice_rows(rows.begin, rows.size()), *logits);
  find_statistics(*logits, batch.targets.slice_cols(rows.begin, rows.size()),
                  batch.statistics.slice_rows(rows.begin, rows.size()));
  context_.stream.run(runtime::ArgMax{.in = unpadded(*logits),
                                      .out = batch.likeliest.slice_cols(rows.begin, rows.size())});
}

void OutputLayer::score_chunk(const Tensor& normed, const Tensor& d_normed, Range rows,
                              int64_t room, const MicroBatch& batch) const {
  runtime::Stream& stream = context_.stream;
  runtime::Group& ranks = context_.tensor_ranks;
  const int64_t count = rows.empty() ? 0 : rows.size();
  std::vector<runtime::Buffer> buffers;
  const auto take = [&](DType dtype, int64_t copies, int64_t cols) {
    return buffers.emplace_back(context_.arena.take(dtype, copies * room, cols))
        ->slice_rows(0, copies * count);
  };
  const bool fuses = context_.tuning.fuses;
  const Tensor statistics =
      fuses && ranks.size() == 1 ? Tensor() : take(DType::fp32, ranks.size(), 3);
  const Tensor logits =
      take(fuses && d_normed ? context_.dtype : DType::fp32, 1, table_.padded_rows);
  // The gradient overwrites logits of its own type, and so keeps the zeros of their padding.
  const bool rounds = d_normed && context_.dtype != logits.dtype;
  const Tensor d_logits = rounds ? take(context_.dtype, 1, logits.cols) : logits;
  if (count == 0) return;

  const Tensor hidden = normed.slice_rows(rows.begin, count);
  const Tensor targets = batch.targets.slice_cols(rows.begin, count);
  project(hidden, logits);
  if (statistics) {
    find_statistics(logits, targets, statistics.slice_rows(ranks.rank() * count, count));
    ranks.run({runtime::Collective::Kind::all_gather, {statistics}}, stream);
  }
  if (rounds && logits.cols > table_.rows) stream.run(runtime::Zero{d_logits});
  stream.run(runtime::Loss{
      .logits = unpadded(logits),
      .targets = targets,
      .statistics = statistics,
      .losses = batch.losses.slice_cols(rows.begin, count),
      .d_logits = d_normed ? unpadded(d_logits) : Tensor(),
      .first_id = table_.first_row(),
      .scale = batch.loss_scale,
      .cap = static_cast<float>(context_.model.ends.logit_cap),
      .z_weight = batch.z_weight,
      .z_losses = batch.z_losses ? batch.z_losses.slice_cols(rows.begin, count) : Tensor()});
  if (!d_normed) return;

  stream.run(runtime::Matmul{.a = d_logits,
                             .b = table_.padded(table_.weight),
                             .out = d_normed.slice_rows(rows.begin, count)});
  if (!table_.gradient) return;
  stream.run(runtime::Matmul{.a = d_logits,
                             .b = hidden,
                             .out = table_.padded(table_.gradient),
                             .transpose_a = true,
                             .accumulate = true});
}

}  // namespace triax::model
