// The job of the task `perplexity`, which scores each token of each document once.
#pragma once

#include <memory>

#include "eval/job.h"

namespace triax {

std::unique_ptr<EvalJob> open_perplexity_job(const EvalEntry& entry);

}  // namespace triax
