// Turns the scores of an entry's slices into its metrics.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "eval/scoring/result.h"
#include "eval/scoring/slice.h"

namespace triax::eval {

using TakeExample = std::function<void(const ScoredExample&)>;

class Tally {
 public:
  // `blank` names the task and its metrics.
  explicit Tally(EvalResult blank);

  // Takes one score for each of the items' requests off the front, and gives the rest. `take` may
  // be empty.
  std::span<const model::Score> add(std::span<const Slice::Item> items,
                                    std::span<const model::Score> scores, const TakeExample& take);

  EvalResult result() const;

 private:
  void judge(ScoredExample& example, const std::vector<int64_t>& characters);
  bool add_window(ScoredExample& window, bool ends_document);

  EvalResult result_;
  std::vector<std::vector<double>> values_;  // of each metric, for each example
  ScoredExample::Answer document_;           // its windows so far
  double log_probability_ = 0;               // of all documents
};

}  // namespace triax::eval
