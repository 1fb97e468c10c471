#include "train/loop/validation.h"

#include <algorithm>

namespace triax::train {

Validation::Validation(const RunConfig& config, const corpus::Dataset& dataset)
    : dataset_(dataset) {
  const std::vector<corpus::SourceInfo>& sets = dataset.validation_sets();
  for (const corpus::SourceInfo& set : sets) {
    const int64_t wanted =
        ceil_div(config.validation.tokens, std::ssize(sets) * config.train.sequence_length);
    ends_.push_back(sequences() + std::min(wanted, set.samples));
  }
}

ValidationLoss Validation::run(Worker& worker) const {
  const std::vector<double> means = worker.score(ends_, [&](int64_t index, corpus::Sample& sample) {
    const auto set = std::ranges::upper_bound(ends_, index) - ends_.begin();
    dataset_.read_validation(static_cast<int>(set), index - first_of(set), sample);
  });
  ValidationLoss loss;
  for (size_t set = 0; set < ends_.size(); ++set) {
    const double mean = means[set];
    const corpus::SourceInfo& info = dataset_.validation_sets()[set];
    loss.by_set[info.name] = mean;
    loss.blended += info.weight * mean;
  }
  return loss;
}

}  // namespace triax::train
