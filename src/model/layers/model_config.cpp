#include "model/layers/model_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"

namespace triax::model {
namespace {

int64_t qkv_rows(const ModelConfig& model) { return model.query_width() + 2 * model.kv_width(); }

// Of a plain MLP, or of one expert.
double mlp_elements(const ModelConfig& model, int64_t layer, bool with_biases) {
  const int64_t width = model.mlp_width(layer);
  const int64_t up_rows = (model.block.mlp.gated ? 2 : 1) * width;
  const int64_t biases = with_biases && model.block.mlp.bias ? up_rows + model.hidden : 0;
  return static_cast<double>(model.hidden * (up_rows + width) + biases);
}

// Over all layers, with the routers, and with so many experts of each.
double all_mlp_elements(const ModelConfig& model, int64_t experts, bool with_biases) {
  double total = 0;
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    total += mlp_elements(model, layer, with_biases) * (model.experts_in(layer) > 0 ? experts : 1) +
             model.experts_in(layer) * model.hidden;
  }
  return total;
}

// A count of any model that a file can describe.
int64_t clamped(double count) { return static_cast<int64_t>(std::min(count, 0x1p61)); }

char letter_at(const std::string& pattern, int64_t layer) {
  return pattern[layer % pattern.size()];
}

}  // namespace

int64_t ModelConfig::window_of(int64_t layer) const {
  return letter_at(block.attention.window_pattern, layer) == 'S' ? block.attention.window : 0;
}

bool ModelConfig::rotates_in(int64_t layer) const {
  return rotates() && letter_at(block.attention.rotary->pattern, layer) == 'R';
}

Rotation ModelConfig::rotation_of(int64_t layer, bool is_long) const {
  if (!rotates_in(layer)) return {};
  RotaryConfig rotary = *block.attention.rotary;
  if (rotary.window_theta && window_of(layer) > 0) {
    rotary.theta = *rotary.window_theta;
    rotary.scaling.reset();
  }
  return {rotary, head_size(), is_long};
}

int64_t ModelConfig::experts_in(int64_t layer) const {
  return letter_at(block.mlp.experts.pattern, layer) == 'E' ? block.mlp.experts.count : 0;
}

int64_t ModelConfig::expert_layers() const {
  int64_t count = 0;
  for (int64_t layer = 0; layer < layers; ++layer) count += experts_in(layer) > 0 ? 1 : 0;
  return count;
}

int64_t ModelConfig::mlp_width(int64_t layer) const {
  const ExpertConfig& experts = block.mlp.experts;
  return experts.count > 0 && experts_in(layer) == 0 ? experts.dense_width : block.mlp.width;
}

double ModelConfig::block_matrix_elements() const {
  return hidden * (qkv_rows(*this) + query_width()) +
         all_mlp_elements(*this, block.mlp.experts.per_token, false) / layers;
}

int64_t ModelConfig::expert_parameters() const {
  return clamped(all_mlp_elements(*this, block.mlp.experts.count, true) -
                 all_mlp_elements(*this, 0, true));
}

int64_t ModelConfig::active_parameters() const {
  const ExpertConfig& experts = block.mlp.experts;
  if (experts.count == 0) return parameters();
  return parameters() - expert_parameters() / experts.count * (experts.count - experts.per_token);
}

int64_t ModelConfig::parameters() const {
  const int64_t norm = (block.norm.has_bias() ? 2 : 1) * hidden;
  const int64_t norms =
      (block.norm.before ? 2 * norm : 0) + (block.norm.after ? 2 * norm : 0) +
      (block.attention.qk_norm ? qk_norm_width(query_width()) + qk_norm_width(kv_width()) : 0);
  const int64_t attention = hidden * (qkv_rows(*this) + query_width()) +
                            (block.attention.qkv_bias ? qkv_rows(*this) : 0) +
                            (block.attention.out_bias ? hidden : 0);
  const int64_t table_rows = (tie_embeddings ? 1 : 2) * vocab + (rotates() ? 0 : max_positions);
  return layers * (attention + norms) + table_rows * hidden + norm +
         clamped(all_mlp_elements(*this, block.mlp.experts.count, true));
}

double ModelConfig::attention_span(int64_t sequence_length) const {
  double span = 0;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto window = static_cast<double>(window_of(layer));
    span += window > 0 && window < sequence_length ? window * (2 - window / sequence_length)
                                                   : sequence_length;
  }
  return span / static_cast<double>(layers);
}

double ModelConfig::head_cost(int64_t sequence_length) const {
  const double block_cost =
      block_matrix_elements() + query_width() * attention_span(sequence_length);
  return static_cast<double>(vocab) * hidden / block_cost;
}

std::string describe_parameters(const ModelConfig& model) {
  std::string all = format_count(model.parameters()) + " parameters";
  if (model.block.mlp.experts.count == 0) return all;
  return fmt::format("{} ({} active)", all, format_count(model.active_parameters()));
}

std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens) {
  const auto obstacle = [&](int64_t degree) -> std::optional<std::string> {
    for (const auto& [name, size] :
         {std::pair("heads", model.block.attention.heads),
          {"kv_heads", model.block.attention.kv_heads},
          {"hidden", model.hidden},
          {"mlp_hidden", model.block.mlp.width},
          {"dense_mlp_hidden", model.block.mlp.experts.dense_width},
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
