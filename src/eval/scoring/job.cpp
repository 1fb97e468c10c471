#include "eval/scoring/job.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace triax::eval {

EvalJobs open_jobs(std::span<const EvalEntry> entries,
                   const std::vector<std::string>& task_overrides) {
  EvalJobs jobs;
  std::set<std::string> labels;
  for (const EvalEntry& entry : entries) {
    jobs.push_back(entry.task == corpus::perplexity_task
                       ? open_perplexity_job(entry)
                       : open_task_job(entry, corpus::load_task(entry.task, task_overrides)));
    if (labels.insert(job_label(*jobs.back())).second) continue;
    throw InputError(R"(two entries would both be reported as {}; give one a name = "...")",
                     job_label(*jobs.back()));
  }
  return jobs;
}

std::string job_label(const EvalJob& job) {
  const EvalResult result = job.blank_result();
  return result.shots == 0 ? result.task : fmt::format("{}-{}shot", result.task, result.shots);
}

int64_t usable_length(const EvalEntry& entry, const EvalSetting& setting) {
  const int64_t length = entry.max_length.value_or(setting.max_positions);
  if (length <= setting.max_positions) return length;
  throw InputError("{}: a maximum length of {} is more than the model's {} positions; lower it",
                   entry.task, length, setting.max_positions);
}

EvalResult run_job(const EvalJob& job, model::LanguageModel& model, const model::ShowProgress& show,
                   const TakeExample& take) {
  Tally tally(job.blank_result());
  double before = 0;
  job.for_each_slice([&](const Slice& slice, double done) {
    const auto show_slice = [&](double share) {
      if (show) show(before + share * (done - before));
    };
    if (const corpus::Generation* rules = slice.generation) {
      const model::GenerateOptions options{.max_tokens = rules->max_tokens,
                                           .sampling = {.temperature = 0},
                                           .stop_strings = rules->until};
      tally.add_generated(slice, model.generate_each(slice.prompts, options, show_slice), take);
    } else {
      tally.add(slice.items, model.score(slice.requests, show_slice), take);
    }
    before = done;
  });
  return tally.result();
}

Evaluation::Evaluation(std::span<const EvalEntry> entries, const EvalSetting& setting) {
  for (const std::unique_ptr<EvalJob>& job : open_jobs(entries)) {
    job->prepare(setting);
    Entry entry{job->blank_result()};
    job->for_each_slice([&](Slice slice, double) {
      if (slice.generation != nullptr) {
        throw InputError(
            "the task {} generates text, which a run cannot do as it trains; use triax eval on its "
            "checkpoints",
            entry.blank.task);
      }
      for (Slice::Item& item : slice.items) {
        for (ScoredExample::Answer& answer : item.example.answers) std::exchange(answer.text, {});
        entry.items.push_back(std::move(item));
      }
      std::ranges::move(slice.requests, std::back_inserter(requests_));
    });
    entries_.push_back(std::move(entry));
  }
}

std::vector<EvalResult> Evaluation::results(std::span<const model::Score> scores) const {
  ensure(scores.size() == requests_.size(), "each request has a score");
  std::vector<EvalResult> results;
  results.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    Tally tally(entry.blank);
    scores = tally.add(entry.items, scores, {});
    results.push_back(tally.result());
  }
  return results;
}

}  // namespace triax::eval
