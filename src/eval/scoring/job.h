// Entries with their data found and checked, and scoring them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "corpus/tasks/task.h"
#include "eval/scoring/entry.h"
#include "eval/scoring/result.h"
#include "eval/scoring/tally.h"
#include "model/infer/language_model.h"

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

// The mean of (score - chance) / (1 - chance) over the entries that give their chance, if any do.
std::optional<EvalResult> centred_mean(std::span<const EvalEntry> entries,
                                       std::span<const EvalResult> results);

// Such as "piqa" or "piqa-5shot". No two of the jobs that are opened together share one.
std::string job_label(const EvalJob& job);

// The most tokens that the model is given at once. Throws InputError.
int64_t usable_length(const EvalEntry& entry, const EvalSetting& setting);

// Every rank calls it. Either callback may be empty.
EvalResult run_job(const EvalJob& job, model::LanguageModel& model, const model::ShowProgress& show,
                   const TakeExample& take);

std::unique_ptr<EvalJob> open_perplexity_job(const EvalEntry& entry);

std::unique_ptr<EvalJob> open_task_job(const EvalEntry& entry, corpus::Task task);

// Prepared once and scored many times, as during training. It holds all its tokens in memory.
// Immutable, so safe from any thread.
class Evaluation {
 public:
  // Reads the data and builds every request. Throws InputError.
  Evaluation(std::span<const EvalEntry> entries, const EvalSetting& setting);

  std::span<const model::ScoreRequest> requests() const { return requests_; }

  // Takes a score for each request, and gives a result for each entry.
  std::vector<EvalResult> results(std::span<const model::Score> scores) const;

 private:
  struct Entry {
    EvalResult blank;
    std::vector<Slice::Item> items;
  };

  std::vector<Entry> entries_;
  std::vector<model::ScoreRequest> requests_;
};

}  // namespace triax::eval
