#include "app/report/intervals.h"

#include <algorithm>
#include <cmath>

namespace triax::app {
namespace {

constexpr double normal_quantile = 1.959964;

// Student's, at 97.5%. From 4 degrees of freedom on, the series is within 1%.
double student_quantile(size_t degrees) {
  constexpr double fewest[] = {12.706, 4.303, 3.182};
  if (degrees <= std::size(fewest)) return fewest[degrees - 1];
  const auto n = static_cast<double>(degrees);
  return normal_quantile + 2.3723 / n + 2.8225 / (n * n) + 2.556 / (n * n * n);
}

// Bonett and Price's interval, which adds one disagreement of each kind. The plain one is far too
// narrow where two models seldom disagree.
Interval interval_of_shares(std::span<const double> first, std::span<const double> second) {
  const auto count = static_cast<double>(first.size() + 2);
  double gained = 1 / count;
  double lost = 1 / count;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i] != second[i]) (second[i] > first[i] ? gained : lost) += 1 / count;
  }
  const double centre = gained - lost;
  const double reach = normal_quantile * std::sqrt((gained + lost - centre * centre) / count);
  return {std::max(centre - reach, -1.0), std::min(centre + reach, 1.0)};
}

}  // namespace

std::optional<Interval> paired_interval(std::span<const double> first,
                                        std::span<const double> second,
                                        std::span<const double> sizes) {
  if (first.size() < 2) return std::nullopt;
  const auto is_verdict = [](double value) { return value == 0 || value == 1; };
  if (sizes.empty() && std::ranges::all_of(first, is_verdict) &&
      std::ranges::all_of(second, is_verdict)) {
    return interval_of_shares(first, second);
  }
  const auto size_of = [&](size_t i) { return sizes.empty() ? 1 : sizes[i]; };
  double total = 0;
  double whole = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    total += second[i] - first[i];
    whole += size_of(i);
  }
  // The jackknife, which for equal sizes is the usual standard error.
  double squares = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    squares += std::pow((total - second[i] + first[i]) / (whole - size_of(i)) - total / whole, 2);
  }
  const auto count = static_cast<double>(first.size());
  const double reach =
      student_quantile(first.size() - 1) * std::sqrt(squares * (count - 1) / count);
  return Interval{total / whole - reach, total / whole + reach};
}

Interval unpaired_interval(double difference, double first_error, double second_error) {
  const double reach = normal_quantile * std::hypot(first_error, second_error);
  return {difference - reach, difference + reach};
}

}  // namespace triax::app
