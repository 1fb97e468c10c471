#include "model/layers/input_layer.h"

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

}  // namespace

ParameterSpec token_table_spec(const ModelConfig& model) {
  ParameterSpec spec = table_spec("embedding.tokens", model.vocab, model);
  if (model.tie_embeddings) spec.tie = ParameterSpec::Tie::original;
  return spec;
}

InputLayer::InputLayer(const Context& context)
    : context_(context), tokens_(token_table_spec(context.model), context.tensor_ranks) {
  if (context.model.rotates()) return;
  positions_.emplace(table_spec("embedding.positions", context.model.max_positions, context.model),
                     context.tensor_ranks);
}

runtime::Buffer InputLayer::forward(runtime::Buffer /*input*/, const MicroBatch& batch) {
  runtime::Buffer partial = context_.take(batch.tokens(), context_.model.hidden);
  context_.stream.run(runtime::Embedding{
      .ids = batch.ids, .table = tokens_.weight, .out = *partial, .first_id = tokens_.first_row()});
  if (positions_) {
    context_.stream.run(runtime::Embedding{.ids = batch.positions,
                                           .table = positions_->weight,
                                           .out = *partial,
                                           .first_id = positions_->first_row(),
                                           .accumulate = true});
  }
  runtime::Buffer output = context_.reduce(std::move(partial));
  const runtime::Dropout dropout = dropout_at(embedding_site, batch, context_);
  if (dropout.probability > 0) {
    context_.stream.run(runtime::AddBranch{.branch = *output, .out = *output, .dropout = dropout});
  }
  return output;
}

runtime::Buffer InputLayer::backward_input(runtime::Buffer d_output, const MicroBatch& batch) {
  runtime::Buffer d_sum =
      gradient_before_dropout(*d_output, dropout_at(embedding_site, batch, context_), context_);
  d_sum_.emplace(batch.index, d_sum ? std::move(d_sum) : std::move(d_output));
  return {};
}

void InputLayer::backward_weights(const MicroBatch& batch) {
  const auto add_rows = [&](const Tensor& ids, const Parameter& table) {
    context_.stream.run(runtime::EmbeddingBackward{.ids = ids,
                                                   .d_out = *d_sum_.at(batch.index),
                                                   .d_table = table.gradient,
                                                   .first_id = table.first_row()});
  };
  add_rows(batch.ids, tokens_);
  if (positions_) add_rows(batch.positions, *positions_);
  d_sum_.erase(batch.index);
}

}  // namespace triax::model
