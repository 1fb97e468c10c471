#include "model/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/format.h"

namespace triax {

std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens) {
  const auto obstacle = [&](int64_t degree) -> std::optional<std::string> {
    for (const auto& [name, size] :
         {std::pair("heads", model.heads),
          {"mlp_hidden", model.mlp_hidden},
          {"with sequence_parallel, sequence_length", split_tokens.value_or(0)}}) {
      if (size % degree != 0) return fmt::format("{} = {} does not divide", name, size);
    }
    const int64_t rows = std::min(model.vocab, model.max_positions);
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

}  // namespace triax
