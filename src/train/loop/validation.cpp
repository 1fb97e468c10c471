#include "train/loop/validation.h"

#include <algorithm>

namespace triax::train {

Validation::Validation(const RunConfig& config, const corpus::Dataset& dataset)
    : dataset_(dataset), sequence_length_(config.train.sequence_length) {
  const std::vector<corpus::SourceInfo>& sets = dataset.validation_sets();
  for (const corpus::SourceInfo& set : sets) {
    const int64_t wanted = ceil_div(config.validation.tokens, std::ssize(sets) * sequence_length_);
    ends_.push_back(sequences() + std::min(wanted, set.samples));
  }
}

ValidationLoss Validation::run(Worker& worker) const {
  const std::vector<double> sums = worker.score(ends_, [&](int64_t index, corpus::Sample& sample) {
    const auto set = std::ranges::upper_bound(ends_, index) - ends_.begin();
    dataset_.read_validation(static_cast<int>(set), index - first_of(set), sample);
  });
  ValidationLoss loss;
  for (size_t set = 0; set < ends_.size(); ++set) {
    const double mean =
        sums[set] / static_cast<double>((ends_[set] - first_of(set)) * sequence_length_);
    const corpus::SourceInfo& info = dataset_.validation_sets()[set];
    loss.by_set[info.name] = mean;
    loss.blended += info.weight * mean;
  }
  return loss;
}

}  // namespace triax::train
