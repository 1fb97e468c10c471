// An evaluation that is prepared once and scored many times, as during training.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "eval/scoring/entry.h"
#include "eval/scoring/result.h"
#include "eval/scoring/slice.h"
#include "model/infer/language_model.h"

namespace triax::eval {

// Immutable, so safe from any thread. Copies share their tokens, which are all held in memory.
class Evaluation {
 public:
  // Reads the data and builds every request. Throws InputError.
  Evaluation(std::span<const EvalEntry> entries, const EvalSetting& setting);

  std::span<const model::ScoreRequest> requests() const;

  // Takes a score for each request, and gives a result for each entry.
  std::vector<EvalResult> results(std::span<const model::Score> scores) const;

 private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace triax::eval
