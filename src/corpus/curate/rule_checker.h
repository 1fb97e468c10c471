// Holds a document against a filter's thresholds. Every rule is measured, also after one has
// failed, so that each distribution in the report covers all documents.
#pragma once

#include <optional>

#include "corpus/curate/stage_stats.h"

namespace triax::corpus::curate {

class RuleChecker {
 public:
  RuleChecker(const Document& document, StageStats& stats) : document_(document), stats_(stats) {}

  // A rule without a threshold is off.
  void at_most(Reason rule, double value, std::optional<double> threshold) {
    if (threshold) check(rule, value, *threshold, /*drops_above=*/true);
  }
  void at_least(Reason rule, double value, std::optional<double> threshold) {
    if (threshold) check(rule, value, *threshold, /*drops_above=*/false);
  }

  std::optional<Reason> first_failure() const { return failure_; }

 private:
  void check(Reason rule, double value, double threshold, bool drops_above) {
    const bool fails = drops_above ? value > threshold : value < threshold;
    if (fails && !failure_) failure_ = rule;
    if (threshold <= 0) return;  // it sets the scale of the bins
    Measure& measure = stats_.measures[rule];
    measure.threshold = threshold;
    measure.drops_above = drops_above;
    measure.count(document_, value, fails);
  }

  const Document& document_;
  StageStats& stats_;
  std::optional<Reason> failure_;
};

// In Gopher's rules, a threshold of 0 turns its rule off.
inline std::optional<double> unless_zero(double threshold) {
  return threshold == 0 ? std::nullopt : std::optional(threshold);
}

inline double ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace triax::corpus::curate
