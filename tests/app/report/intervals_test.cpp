#include "app/report/intervals.h"

#include <cmath>
#include <vector>

#include "base/random.h"
#include "support/support.h"

namespace triax {
namespace {

struct PairedDraw {
  double first;
  double second;
  double size = 0;  // none, if 0
};

// The share of simulated evaluations whose interval holds the true difference.
template <typename Draw>
double coverage(double truth, int examples, Draw draw) {
  constexpr int trials = 4000;
  int covered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<double> first;
    std::vector<double> second;
    std::vector<double> sizes;
    for (int i = 0; i < examples; ++i) {
      const PairedDraw pair =
          draw(random_uniform(random_bits(1, trial), i), random_uniform(random_bits(2, trial), i));
      first.push_back(pair.first);
      second.push_back(pair.second);
      if (pair.size > 0) sizes.push_back(pair.size);
    }
    const app::Interval interval = *app::paired_interval(first, second, sizes);
    covered += interval.low <= truth && truth <= interval.high ? 1 : 0;
  }
  return static_cast<double>(covered) / trials;
}

TEST(Intervals, CoverADifferenceOfAccuracies) {
  const auto verdicts = [](double gained, double lost) {
    return [=](double u, double /*unused*/) {
      if (u < gained + lost) return u < gained ? PairedDraw{0, 1} : PairedDraw{1, 0};
      return u < 0.7 ? PairedDraw{1, 1} : PairedDraw{0, 0};
    };
  };
  EXPECT_NEAR(coverage(0.05, 500, verdicts(0.15, 0.1)), 0.95, 0.012);
  EXPECT_NEAR(coverage(0, 100, verdicts(0.2, 0.2)), 0.95, 0.012);
  EXPECT_GE(coverage(0.02, 50, verdicts(0.02, 0)), 0.95);  // where the plain interval covers 64%
}

TEST(Intervals, CoverADifferenceOfMeansOrOfRatios) {
  EXPECT_NEAR(coverage(0.1, 30, [](double u, double v) { return PairedDraw{u, u + 0.2 * v}; }),
              0.95, 0.012);
  const auto documents = [](double u, double v) {
    const double bytes = 100 * std::exp(3 * u);
    return PairedDraw{bytes, bytes * (0.8 + 0.2 * v), bytes};
  };
  EXPECT_NEAR(coverage(-0.1, 100, documents), 0.95, 0.012);
}

}  // namespace
}  // namespace triax
