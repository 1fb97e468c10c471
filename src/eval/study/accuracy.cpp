#include "eval/study/accuracy.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace triax::eval {

// The variance of the mean in a two-way analysis of variance with random effects. The spread of the
// queries and that of the draws both hold the residual, which is therefore taken off once.
Accuracy accuracy_over(const RightAnswers& right, std::span<const size_t> queries) {
  std::vector<int64_t> by_draw(right.size());
  std::vector<int64_t> by_query(queries.size());
  for (size_t draw = 0; draw < right.size(); ++draw) {
    for (size_t i = 0; i < queries.size(); ++i) {
      by_draw[draw] += right[draw][queries[i]] ? 1 : 0;
      by_query[i] += right[draw][queries[i]] ? 1 : 0;
    }
  }
  const auto draws = static_cast<double>(right.size());
  const auto count = static_cast<double>(queries.size());
  const double cells = draws * count;
  const double mean = std::reduce(by_draw.begin(), by_draw.end()) / cells;
  if (queries.size() < 2) return {mean, std::nullopt};

  const auto sum_of_squares = [&](const std::vector<int64_t>& totals, double each) {
    double sum = 0;
    for (const int64_t total : totals) sum += each * std::pow(total / each - mean, 2);
    return sum;
  };
  const double of_queries = sum_of_squares(by_query, draws);
  const double among_queries = of_queries / (count - 1);
  if (right.size() < 2) return {mean, std::sqrt(among_queries / cells)};
  const double of_draws = sum_of_squares(by_draw, count);
  const double among_draws = of_draws / (draws - 1);
  const double residual =
      (cells * mean * (1 - mean) - of_queries - of_draws) / ((count - 1) * (draws - 1));
  // Neither effect can have a negative variance.
  const double variance = std::max(among_queries, residual) + std::max(among_draws - residual, 0.0);
  return {mean, std::sqrt(variance / cells)};
}

}  // namespace triax::eval
