// The job of the task `perplexity`, which scores each token of each document once.
#pragma once

#include <memory>

#include "eval/scoring/job.h"

namespace triax::eval {

std::unique_ptr<EvalJob> open_perplexity_job(const EvalEntry& entry);

}  // namespace triax::eval
