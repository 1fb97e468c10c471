#include "eval/scoring/job.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "corpus/records/hub_data.h"

namespace triax::eval {
namespace {

// The result then records the commit, and all of the job's files come from it.
void pin_revision(Path& data) {
  if (names_hub_data(data)) data = corpus::HubDataSet(data).pinned_name();
}

std::unique_ptr<EvalJob> open_job(EvalEntry entry, const std::vector<std::string>& task_overrides) {
  std::optional<corpus::Task> task;
  if (entry.task != corpus::perplexity_task) task = corpus::load_task(entry.task, task_overrides);
  if (entry.data.empty() && task && task->data) entry.data = {*task->data};
  if (entry.data.empty())
    throw InputError(
        "--task needs --data, the data set's file or folder, as {} has none of its own",
        entry.task);
  std::ranges::for_each(entry.data, pin_revision);
  if (entry.shots_from) pin_revision(*entry.shots_from);
  return task ? open_task_job(entry, std::move(*task)) : open_perplexity_job(entry);
}

Metric metric_in_mean(const EvalEntry& entry, const EvalResult& result) {
  const std::string name = entry.metric.value_or(result.metrics[0].name);
  const auto found = std::ranges::find(result.metrics, name, &Metric::name);
  if (found != result.metrics.end() && (name.starts_with("acc") || name.starts_with("exact_match")))
    return *found;
  throw InputError("{}: has no accuracy called {} to count in the mean; set `metric` to one",
                   result.task, name);
}

}  // namespace

std::optional<EvalResult> centred_mean(std::span<const EvalEntry> entries,
                                       std::span<const EvalResult> results) {
  EvalResult mean{.task = "mean", .task_version = 1};
  RunningHash hash;
  double count = 0;
  double sum = 0;
  double variance = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].chance) continue;
    const Metric metric = metric_in_mean(entries[i], results[i]);
    const double room = 1 - *entries[i].chance;
    ++count;
    sum += (metric.value - *entries[i].chance) / room;
    variance += std::pow(metric.standard_error.value_or(0) / room, 2);
    mean.examples += results[i].examples;
    mean.truncated += results[i].truncated;
    hash.add(fmt::format("{} {} {} {}\n", results[i].inputs.data_hash, results[i].shots,
                         metric.name, room));
  }
  if (count == 0) return std::nullopt;
  mean.metrics = {{"centred", sum / count, std::sqrt(variance) / count}};
  mean.inputs.data_hash = hash.text();
  return mean;
}

EvalJobs open_jobs(std::span<const EvalEntry> entries,
                   const std::vector<std::string>& task_overrides) {
  EvalJobs jobs;
  std::set<std::string> labels;
  for (const EvalEntry& entry : entries) {
    jobs.push_back(open_job(entry, task_overrides));
    if (entry.chance) metric_in_mean(entry, jobs.back()->blank_result());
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
