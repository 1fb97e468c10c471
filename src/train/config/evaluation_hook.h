// How the caller adds evaluation to training, which knows nothing of tasks.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "model/engine/engine.h"

namespace triax::train {

struct EvaluationReport {
  std::string results;                    // JSON, for the event
  std::string summary;                    // one line, for people
  std::map<std::string, double> metrics;  // by task and metric, for curves
};

// Immutable, so ranks that are threads share one.
class EvaluationHook {
 public:
  virtual ~EvaluationHook() = default;

  // In a dry run: takes the memory that `run` will.
  virtual void dry_run(const model::ForwardPass& pass) const = 0;

  // Collective. `show` takes the share that is done, and may be empty.
  virtual EvaluationReport run(const model::ForwardPass& pass,
                               const std::function<void(double)>& show) const = 0;
};

}  // namespace triax::train
