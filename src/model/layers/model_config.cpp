#include "model/layers/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/format.h"

namespace triax::model {
namespace {

// The rows of a block's two fused matrices.
int64_t expanded_width(const ModelConfig& model) {
  return model.hidden + 2 * model.kv_width() + (model.gates() ? 2 : 1) * model.mlp_hidden;
}

// The elements of a block's matrices, over `hidden`.
int64_t block_width(const ModelConfig& model) {
  return expanded_width(model) + model.hidden + model.mlp_hidden;
}

}  // namespace

int64_t ModelConfig::parameters() const {
  const int64_t norm = (has_biases() ? 2 : 1) * hidden;
  const int64_t biases = has_biases() ? expanded_width(*this) + 2 * hidden : 0;
  const int64_t table_rows = (tie_embeddings ? 1 : 2) * vocab + (rotates() ? 0 : max_positions);
  return layers * (block_width(*this) * hidden + biases + 2 * norm) + table_rows * hidden + norm;
}

double ModelConfig::head_cost(int64_t sequence_length) const {
  return static_cast<double>(vocab) / static_cast<double>(block_width(*this) + sequence_length);
}

std::vector<double> rotary_frequencies(const ModelConfig& model) {
  const int64_t pairs = model.head_size() / 2;
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double frequency = std::pow(model.rope_theta, -static_cast<double>(pair) / pairs);
    if (const auto& scaling = model.rope_scaling) {
      const double waves = scaling->original_positions * frequency / (2 * std::numbers::pi);
      const double kept = std::clamp(
          (waves - scaling->low_frequency) / (scaling->high_frequency - scaling->low_frequency),
          0.0, 1.0);
      frequency *= kept + (1 - kept) / scaling->factor;
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens) {
  const auto obstacle = [&](int64_t degree) -> std::optional<std::string> {
    for (const auto& [name, size] :
         {std::pair("heads", model.heads),
          {"kv_heads", model.kv_heads},
          {"mlp_hidden", model.mlp_hidden},
          {"with sequence_parallel, sequence_length", split_tokens.value_or(0)}}) {
      if (size % degree != 0) return fmt::format("{} = {} does not divide", name, size);
    }
    const int64_t rows = model.rotates() ? model.vocab : std::min(model.vocab, model.max_positions);
    if (degree > rows) return fmt::format("an embedding table of {} rows cannot be split", rows);
    return std::nullopt;
  };
  const std::optional<std::string> cause = obstacle(tensor);
  if (!cause) return std::nullopt;
  std::vector<std::string> choices;
  for (int64_t degree = 1; degree <= model.heads; ++degree) {
    if (!obstacle(degree)) choices.push_back(std::to_string(degree));
  }
  return fmt::format("{} among tensor = {} ranks; use tensor = {}", *cause, tensor,
                     format_list(choices, "or"));
}

}  // namespace triax::model
