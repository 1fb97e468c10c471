#include "model/layers/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/arithmetic.h"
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

// With a gate, three matrices of this width have about the parameters of GELU's two.
int64_t usual_mlp_width(const ModelConfig& model) {
  if (!model.gates()) return 4 * model.hidden;
  return round_up(8 * model.hidden / 3, model.hidden < 1024 ? 32 : 256);
}

}  // namespace

void fields(FieldVisitor& visit, RopeScaling& c) {
  visit("factor", c.factor, at_least(1).required());
  visit("original_positions", c.original_positions, between(1, most_width).required());
  visit("low_frequency", c.low_frequency, above_zero());
  visit("high_frequency", c.high_frequency, above_zero());
}

void validate(const Config& table, const RopeScaling& c) {
  if (c.low_frequency < c.high_frequency) return;
  table.refuse(fmt::format("model.rope_scaling needs low_frequency = {} below high_frequency = {}",
                           c.low_frequency, c.high_frequency));
}

void fields(FieldVisitor& visit, ModelConfig& c) {
  using enum OnResume;
  visit("family", c.family, one_of(family_names), fixed);
  visit("layers", c.layers, between(1, 10'000).required(), fixed);
  visit("hidden", c.hidden, between(1, most_width).required(), fixed);
  visit("heads", c.heads, between(1, most_width).required(), fixed);
  visit("kv_heads", c.kv_heads, between(1, most_width).by_default(c.heads), fixed);
  visit("mlp_hidden", c.mlp_hidden, between(1, 4 * most_width).by_default(usual_mlp_width(c)),
        fixed);
  visit("vocab", c.vocab, between(1, 16 * most_width), fixed);
  visit("max_positions", c.max_positions, between(1, most_width), c.rotates() ? must_match : fixed);
  visit("tie_embeddings", c.tie_embeddings, Rule().by_default(c.family == Family::gpt2), fixed);
  visit("norm_eps", c.norm_eps, above_zero());
  const char* not_rotary = R"(applies only to family = "llama"; gpt2 learns its positions)";
  visit("rope_theta", c.rope_theta, at_least(1).only_if(c.rotates(), not_rotary));
  visit("rope_scaling", c.rope_scaling, only_if(c.rotates(), not_rotary));
}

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
