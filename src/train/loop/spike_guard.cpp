#include "train/loop/spike_guard.h"

#include <algorithm>

namespace triax::train {
namespace {

double median_loss(std::vector<RecentStep> steps) {
  const auto middle = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, middle, {}, &RecentStep::loss);
  return middle->loss;
}

}  // namespace

std::optional<int64_t> watch_loss(const SpikeGuardConfig& guard, RecentStep step,
                                  std::vector<RecentStep>& recent) {
  if (std::ssize(recent) > guard.window) recent.erase(recent.begin(), recent.end() - guard.window);
  const bool is_spike =
      std::ssize(recent) == guard.window && step.loss > guard.factor * median_loss(recent);
  recent.push_back(step);
  if (!is_spike) return std::nullopt;
  return recent[recent.size() - guard.skip_steps].first_sample;
}

}  // namespace triax::train
