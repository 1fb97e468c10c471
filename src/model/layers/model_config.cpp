#include "model/layers/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/format.h"

namespace triax::model {
namespace {

int64_t qkv_rows(const ModelConfig& model) { return model.hidden + 2 * model.kv_width(); }
int64_t up_rows(const MlpConfig& mlp) { return (mlp.gated() ? 2 : 1) * mlp.width; }

}  // namespace

int64_t ModelConfig::block_matrix_elements() const {
  return hidden * (qkv_rows(*this) + hidden + up_rows(block.mlp) + block.mlp.width);
}

int64_t ModelConfig::parameters() const {
  const int64_t norm = (block.norm.has_bias() ? 2 : 1) * hidden;
  const int64_t biases = (block.attention.qkv_bias ? qkv_rows(*this) : 0) +
                         (block.attention.out_bias ? hidden : 0) +
                         (block.mlp.bias ? up_rows(block.mlp) + hidden : 0);
  const int64_t table_rows = (tie_embeddings ? 1 : 2) * vocab + (rotates() ? 0 : max_positions);
  return layers * (block_matrix_elements() + biases + 2 * norm) + table_rows * hidden + norm;
}

double ModelConfig::head_cost(int64_t sequence_length) const {
  const int64_t block_cost = block_matrix_elements() / hidden + sequence_length;
  return static_cast<double>(vocab) / static_cast<double>(block_cost);
}

std::vector<double> rotary_frequencies(const ModelConfig& model) {
  const std::optional<RotaryConfig>& rotary = model.block.attention.rotary;
  if (!rotary) return {};
  const int64_t pairs = model.head_size() / 2;
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double frequency = std::pow(rotary->theta, -static_cast<double>(pair) / pairs);
    if (const auto& scaling = rotary->scaling) {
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
         {std::pair("heads", model.block.attention.heads),
          {"kv_heads", model.block.attention.kv_heads},
          {"mlp_hidden", model.block.mlp.width},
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
  for (int64_t degree = 1; degree <= model.block.attention.heads; ++degree) {
    if (!obstacle(degree)) choices.push_back(std::to_string(degree));
  }
  return fmt::format("{} among tensor = {} ranks; use tensor = {}", *cause, tensor,
                     format_list(choices, "or"));
}

}  // namespace triax::model
