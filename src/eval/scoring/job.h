// One entry, with its data found and checked.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "eval/scoring/entry.h"
#include "eval/scoring/slice.h"
#include "eval/scoring/tally.h"

namespace triax::eval {

// After prepare(), any number of threads may use it.
class EvalJob {
 public:
  virtual ~EvalJob() = default;

  virtual EvalResult blank_result() const = 0;

  // Throws every InputError that depends on the model.
  virtual void prepare(const EvalSetting& setting) = 0;

  virtual void for_each_slice(const TakeSlice& take) const = 0;
};

using EvalJobs = std::vector<std::unique_ptr<EvalJob>>;

// Throws every InputError that needs no model. `task_overrides` are for the task files.
EvalJobs open_jobs(std::span<const EvalEntry> entries,
                   const std::vector<std::string>& task_overrides = {});

// Such as "piqa" or "piqa-5shot". No two of the jobs that are opened together share one.
std::string job_label(const EvalJob& job);

// The most tokens that the model is given at once. Throws InputError.
int64_t usable_length(const EvalEntry& entry, const EvalSetting& setting);

// Every rank calls it. Either callback may be empty.
EvalResult run_job(const EvalJob& job, model::LanguageModel& model, const model::ShowProgress& show,
                   const TakeExample& take);

}  // namespace triax::eval
