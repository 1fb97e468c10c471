// Accuracy when each query is asked under several draws of shots.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace triax::eval {

struct Accuracy {
  double value = 0;
  std::optional<double> standard_error;  // none for a single query
};

using RightAnswers = std::vector<std::vector<bool>>;  // [draw][query]

// Over the given queries. The standard error takes both queries and draws as random samples.
Accuracy accuracy_over(const RightAnswers& right, std::span<const size_t> queries);

}  // namespace triax::eval
