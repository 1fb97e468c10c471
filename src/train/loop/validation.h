// The loss on held-out text, set by set. Every validation of a run reads the same samples.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "corpus/tokens/dataset.h"
#include "train/loop/worker.h"

namespace triax::train {

struct ValidationLoss {
  double blended = 0;  // by the sets' weights
  std::map<std::string, double> by_set;
};

class Validation {
 public:
  // The sets share config.validation.tokens equally, as far as each has enough.
  Validation(const RunConfig& config, const corpus::Dataset& dataset);

  int64_t sequences() const { return ends_.empty() ? 0 : ends_.back(); }

  ValidationLoss run(Worker& worker) const;  // collective

 private:
  int64_t first_of(size_t set) const { return set == 0 ? 0 : ends_[set - 1]; }

  const corpus::Dataset& dataset_;
  std::vector<int64_t> ends_;  // of each set's run of sequences
};

}  // namespace triax::train
