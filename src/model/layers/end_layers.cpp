#include "model/layers/end_layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/layers/linear.h"
#include "model/layers/unsplit.h"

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

  if (batch.logits) project(own_table(), *normed, batch.logits);
  if (batch.learned_rows) normed = context_.pick_rows(*normed, batch.learned_rows);
  const Range scored{0, batch.learned_rows ? batch.learned : normed->rows};

  runtime::Buffer d_normed =
      batch.training ? context_.take(normed->rows, normed->cols) : runtime::Buffer();
  // Context ranks are there to save memory, so their chunks are smaller.
  const int64_t least_rows = ceil_div(context_.tuning.logit_rows, std::min(batch.context_parts, 4));
  const int64_t chunks = std::max<int64_t>(1, normed->rows / least_rows);
  const int64_t vocab = context_.model.vocab;
  const runtime::Buffer whole = batch.losses && context_.unsplits()
                                    ? join_rows(table_.weight, {vocab}, context_)
                                    : runtime::Buffer();
  for (int64_t index = 0; index < chunks; ++index) {
    const Range rows = even_part(normed->rows, chunks, index);
    const Chunk chunk{intersect(rows, scored), rows.size(), *normed, *d_normed};
    if (batch.statistics) rank_chunk(*normed, rows, batch);
    if (whole) {
      score_unsplit({*whole, {}, 0, vocab, 1}, chunk, batch);
    } else if (batch.losses) {
      score(own_table(), chunk, batch);
    }
  }
  if (!batch.training) return {};

  if (batch.learned_rows) d_normed = context_.pick_rows(*d_normed, batch.learned_places);
  runtime::Buffer d_input = context_.finish_product(std::move(d_normed));
  norm_.backward_input(*input, *d_input, {}, saved);
  norm_.backward_weights(saved);
  d_input_.emplace(batch.index, std::move(d_input));
  return {};
}

runtime::Buffer OutputLayer::backward_input(runtime::Buffer /*d_output*/, const MicroBatch& batch) {
  return std::move(d_input_.extract(batch.index).mapped());
}

std::vector<Parameter*> OutputLayer::parameters() { return join({norm_.parameters(), {&table_}}); }

OutputLayer::Table OutputLayer::own_table() const {
  return {table_.weight, table_.scales, table_.first_row(), table_.padded_rows,
          context_.tensor_ranks.size()};
}

// `logits` may have the padding's columns, which become zeros.
void OutputLayer::project(const Table& table, const Tensor& normed, const Tensor& logits) const {
  context_.multiply(
      {.a = normed,
       .b = table.weight.slice_rows(0, logits.cols),
       .out = logits,
       .transpose_b = true,
       .b_scales = table.scales ? table.scales.slice_rows(0, logits.cols) : Tensor()});
  const auto cap = static_cast<float>(context_.model.ends.logit_cap);
  if (cap > 0) context_.stream.run(runtime::SoftCap{logits, cap});
}

void OutputLayer::rank_chunk(const Tensor& normed, Range rows, const MicroBatch& batch) const {
  const runtime::Buffer padded = context_.arena.take(DType::fp32, rows.size(), table_.padded_rows);
  const Tensor logits = padded->slice_cols(0, table_.rows);
  project(own_table(), normed.slice_rows(rows.begin, rows.size()), *padded);
  context_.stream.run(runtime::LossStatistics{
      logits, batch.targets.slice_cols(rows.begin, rows.size()),
      batch.statistics.slice_rows(rows.begin, rows.size()), table_.first_row()});
  context_.stream.run(runtime::ArgMax{logits, batch.likeliest.slice_cols(rows.begin, rows.size())});
}

void OutputLayer::score(const Table& table, const Chunk& chunk, const MicroBatch& batch,
                        const Tensor& kept_d_logits) const {
  runtime::Stream& stream = context_.stream;
  const int64_t first = chunk.rows.begin;
  const int64_t count = chunk.rows.size();
  std::vector<runtime::Buffer> buffers;
  const auto take = [&](DType dtype, int64_t copies, int64_t cols) {
    return buffers.emplace_back(context_.arena.take(dtype, copies * chunk.room, cols))
        ->slice_rows(0, copies * count);
  };
  const bool fuses = context_.tuning.fuses;
  const Tensor statistics =
      fuses && table.shards == 1 ? Tensor() : take(DType::fp32, table.shards, 3);
  const Tensor logits =
      take(fuses && chunk.d_normed ? context_.dtype : DType::fp32, 1, table.padded_rows);
  // The gradient overwrites logits of its own type, and so keeps the zeros of their padding.
  const bool rounds = chunk.d_normed && context_.dtype != logits.dtype && !kept_d_logits;
  const Tensor spare = rounds ? take(context_.dtype, 1, logits.cols) : logits;
  const Tensor d_logits = kept_d_logits ? kept_d_logits : spare;
  if (count == 0) return;

  const Tensor hidden = chunk.normed.slice_rows(first, count);
  const Tensor targets = batch.targets.slice_cols(first, count);
  const Tensor unpadded = logits.slice_cols(0, table.weight.rows);
  project(table, hidden, logits);
  if (statistics) {
    const int shard = context_.tensor_ranks.rank() % table.shards;
    stream.run(runtime::LossStatistics{
        unpadded, targets, statistics.slice_rows(shard * count, count), table.first_id});
  }
  if (table.shards > 1)
    context_.tensor_ranks.run({runtime::Collective::Kind::all_gather, {statistics}}, stream);
  if (rounds && logits.cols > unpadded.cols) stream.run(runtime::Zero{d_logits});
  stream.run(runtime::Loss{
      .logits = unpadded,
      .targets = targets,
      .statistics = statistics,
      .losses = batch.losses.slice_cols(first, count),
      .d_logits = chunk.d_normed ? d_logits.slice_cols(0, unpadded.cols) : Tensor(),
      .first_id = table.first_id,
      .scale = batch.loss_scale,
      .cap = static_cast<float>(context_.model.ends.logit_cap),
      .z_weight = batch.z_weight,
      .z_losses = batch.z_losses ? batch.z_losses.slice_cols(first, count) : Tensor()});
  if (!chunk.d_normed) return;
  context_.multiply({.a = d_logits,
                     .b = table.weight.slice_rows(0, table.padded_rows),
                     .out = chunk.d_normed.slice_rows(first, count)});
  if (!kept_d_logits) add_gradient(d_logits, hidden);
}

void OutputLayer::score_unsplit(const Table& whole, const Chunk& chunk,
                                const MicroBatch& batch) const {
  const int64_t first = chunk.rows.begin;
  const int64_t count = chunk.rows.size();
  const Range own = share_of(count, context_);
  const runtime::Buffer d_logits =
      context_.take(chunk.d_normed ? chunk.room : 0, whole.padded_rows);
  score(whole,
        {{first + own.begin, first + own.end},
         ceil_div(chunk.room, context_.tensor_ranks.size()),
         chunk.normed,
         chunk.d_normed},
        batch, d_logits->slice_rows(own.begin, own.size()));
  const auto share = [&](const Tensor& all) {
    join_rows(all.slice_rows(own.begin, own.size()), {count}, all, context_);
  };
  for (const Tensor& losses : {batch.losses, batch.z_losses}) {
    if (losses) share(losses.slice_cols(first, count).reshape(count, 1));
  }
  if (!chunk.d_normed || count == 0) return;
  share(chunk.d_normed.slice_rows(first, count));
  if (!table_.gradient) return;
  share(*d_logits);
  add_gradient(d_logits->slice_rows(0, count).slice_cols(table_.first_row(), table_.rows),
               chunk.normed.slice_rows(first, count));
}

void OutputLayer::add_gradient(const Tensor& d_logits, const Tensor& hidden) const {
  if (!table_.gradient) return;
  context_.multiply({.a = d_logits,
                     .b = hidden,
                     .out = table_.padded(table_.gradient),
                     .transpose_a = true,
                     .accumulate = true});
}

}  // namespace triax::model
