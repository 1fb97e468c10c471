// 95% confidence intervals for the difference between two models' scores on the same examples.
#pragma once

#include <optional>
#include <span>

namespace triax::app {

struct Interval {
  double low = 0;
  double high = 0;
};

// Of the mean of `second` less the mean of `first`. With `sizes`, each mean is the sum of the
// values over the sum of the sizes, as for bits per byte. Nothing from a single example.
std::optional<Interval> paired_interval(std::span<const double> first,
                                        std::span<const double> second,
                                        std::span<const double> sizes = {});

// From the two standard errors alone. It is wider, since models tend to fail on the same examples.
Interval unpaired_interval(double difference, double first_error, double second_error);

}  // namespace triax::app
