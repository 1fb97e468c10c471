// Reads a run file, and opens what it names.
#pragma once

#include <memory>
#include <optional>

#include "base/config.h"
#include "data/dataset.h"
#include "text/tokenizer.h"
#include "train/run_config.h"

namespace triax {

// Immutable, so ranks that are threads share one.
struct Job {
  RunConfig config;
  Tokenizer tokenizer;
  std::shared_ptr<const Dataset> dataset;
};

// `processes` is the number that a launcher started, if one did. Throws InputError.
Job open_job(const Config& file, std::optional<int> processes);

}  // namespace triax
