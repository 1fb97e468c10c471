#include "eval/scoring/evaluation.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "eval/scoring/job.h"

namespace triax::eval {

struct Evaluation::Prepared {
  struct Entry {
    EvalResult blank;
    std::vector<Slice::Item> items;
  };

  std::vector<Entry> entries;
  std::vector<model::ScoreRequest> requests;
};

Evaluation::Evaluation(std::span<const EvalEntry> entries, const EvalSetting& setting) {
  const auto prepared = std::make_shared<Prepared>();
  for (const std::unique_ptr<EvalJob>& job : open_jobs(entries)) {
    job->prepare(setting);
    Prepared::Entry entry{job->blank_result()};
    job->for_each_slice([&](Slice slice, double) {
      for (Slice::Item& item : slice.items) {
        for (ScoredExample::Answer& answer : item.example.answers) std::exchange(answer.text, {});
        entry.items.push_back(std::move(item));
      }
      std::ranges::move(slice.requests, std::back_inserter(prepared->requests));
    });
    prepared->entries.push_back(std::move(entry));
  }
  prepared_ = prepared;
}

std::span<const model::ScoreRequest> Evaluation::requests() const { return prepared_->requests; }

std::vector<EvalResult> Evaluation::results(std::span<const model::Score> scores) const {
  ensure(scores.size() == prepared_->requests.size(), "each request has a score");
  std::vector<EvalResult> results;
  results.reserve(prepared_->entries.size());
  for (const Prepared::Entry& entry : prepared_->entries) {
    Tally tally(entry.blank);
    scores = tally.add(entry.items, scores, {});
    results.push_back(tally.result());
  }
  return results;
}

}  // namespace triax::eval
