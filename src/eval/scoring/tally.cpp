#include "eval/scoring/tally.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "corpus/tasks/answers.h"

namespace triax::eval {
namespace {

// The first of equals, as NumPy's argmax.
int64_t best_answer(const ScoredExample& example, const std::vector<int64_t>& characters,
                    const std::string& metric) {
  const auto worth = [&](size_t i) {
    const ScoredExample::Answer& answer = example.answers[i];
    if (metric == "acc") return answer.score.log_probability;
    return answer.score.log_probability /
           static_cast<double>(metric == "acc_norm" ? characters[i] : answer.tokens);
  };
  size_t best = 0;
  for (size_t i = 1; i < example.answers.size(); ++i) {
    if (worth(i) > worth(best)) best = i;
  }
  return static_cast<int64_t>(best);
}

// Of the probability of all its answers.
double true_share(const ScoredExample& example) {
  const double largest = example.answers[best_answer(example, {}, "acc")].score.log_probability;
  double all = 0;
  double right = 0;
  for (size_t i = 0; i < example.answers.size(); ++i) {
    const double weight = std::exp(example.answers[i].score.log_probability - largest);
    all += weight;
    right += example.truths[i] ? weight : 0;
  }
  return right / all;
}

model::Score sum_of(std::span<const model::Score> windows) {
  model::Score sum;
  for (const model::Score& window : windows) {
    sum.log_probability += window.log_probability;
    sum.greedy &= window.greedy;
  }
  return sum;
}

void set_mean(const std::vector<double>& values, Metric& metric) {
  const auto count = static_cast<double>(values.size());
  metric.value = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - metric.value) * (value - metric.value);
  metric.standard_error = std::sqrt(squares / (count - 1) / count);
}

}  // namespace

Tally::Tally(EvalResult blank) : result_(std::move(blank)), values_(result_.metrics.size()) {}

std::span<const model::Score> Tally::add(std::span<const Slice::Item> items,
                                         std::span<const model::Score> scores,
                                         const TakeExample& take) {
  for (const Slice::Item& item : items) {
    ScoredExample example = item.example;
    for (size_t i = 0; i < example.answers.size(); ++i) {
      ensure(std::ssize(scores) >= item.windows[i], "each request has a score");
      example.answers[i].score = sum_of(scores.first(item.windows[i]));
      scores = scores.subspan(item.windows[i]);
    }
    if (!example.bytes) {
      judge(example, item.characters);
    } else if (!add_window(example, item.ends_example)) {
      continue;
    }
    count(example, take);
  }
  return scores;
}

void Tally::add_generated(const Slice& slice, std::span<const model::Continuation> texts,
                          const TakeExample& take) {
  for (size_t item = 0; item < texts.size(); ++item) {
    ScoredExample example = slice.items[item].example;
    example.answers[0].text.continuation = texts[item].text;
    for (size_t i = 0; i < values_.size(); ++i) {
      const std::string& metric = result_.metrics[i].name;
      const auto pattern =
          std::ranges::find(slice.generation->extract, metric, &corpus::AnswerPattern::metric);
      const bool right = corpus::is_exact_match(*slice.generation, *pattern, texts[item].text,
                                                example.right_answers);
      example.verdicts.emplace_back(metric, values_[i].emplace_back(right ? 1 : 0));
    }
    count(example, take);
  }
}

void Tally::count(ScoredExample& example, const TakeExample& take) {
  example.index = result_.examples++;
  if (example.truncated) ++result_.truncated;
  if (!example.group.empty()) groups_[example.group].push_back(example.index);
  truncated_.push_back(example.truncated);
  if (take) take(example);
}

void Tally::judge(ScoredExample& example, const std::vector<int64_t>& characters) {
  for (size_t i = 0; i < values_.size(); ++i) {
    const std::string& metric = result_.metrics[i].name;
    if (metric == "perplexity") {
      values_[i].push_back(example.answers[0].score.log_probability);
      continue;
    }
    const bool right = example.label ? best_answer(example, characters, metric) == *example.label
                                     : example.answers[0].score.greedy;
    values_[i].push_back(example.truths.empty() ? (right ? 1 : 0) : true_share(example));
    example.verdicts.emplace_back(metric, values_[i].back());
  }
}

// The last window becomes the whole document.
bool Tally::add_window(ScoredExample& window, bool ends_document) {
  document_.tokens += window.answers[0].tokens;
  document_.score.log_probability += window.answers[0].score.log_probability;
  if (!ends_document) return false;
  result_.tokens = result_.tokens.value_or(0) + document_.tokens;
  result_.bytes = result_.bytes.value_or(0) + *window.bytes;
  words_ += window.words;
  log_probability_ += document_.score.log_probability;
  window.answers[0] = std::exchange(document_, {});
  return true;
}

EvalResult Tally::result() const {
  EvalResult result = summarize(result_, nullptr);
  if (groups_.size() < 2) return result;
  for (const auto& [name, examples] : groups_) {
    const auto truncated = std::ranges::count_if(examples, [&](size_t i) { return truncated_[i]; });
    result.groups.push_back(summarize({.task = result_.task + "_" + printable(name),
                                       .task_version = result_.task_version,
                                       .shots = result_.shots,
                                       .examples = std::ssize(examples),
                                       .truncated = truncated,
                                       .metrics = result_.metrics},
                                      &examples));
  }
  return result;
}

// Fills in the metrics, of the examples `among` or else of all.
EvalResult Tally::summarize(EvalResult result, const std::vector<size_t>* among) const {
  for (size_t i = 0; i < values_.size(); ++i) {
    Metric& metric = result.metrics[i];
    if (metric.name.ends_with("_perplexity")) {
      const int64_t units = metric.name.starts_with("token")  ? *result.tokens
                            : metric.name.starts_with("byte") ? *result.bytes
                                                              : words_;
      metric.value = std::exp(-log_probability_ / static_cast<double>(units));
    } else if (metric.name == "bits_per_byte") {
      metric.value = -log_probability_ / std::numbers::ln2 / static_cast<double>(*result.bytes);
    } else if (among == nullptr) {
      set_mean(values_[i], metric);
    } else {
      std::vector<double> own(among->size());
      std::ranges::transform(*among, own.begin(),
                             [&](size_t example) { return values_[i][example]; });
      set_mean(own, metric);
    }
    if (metric.name == "perplexity") {
      // The delta method: the mean's standard error times the exponential's slope.
      metric.value = std::exp(-metric.value);
      *metric.standard_error *= metric.value;
    }
  }
  return result;
}

}  // namespace triax::eval
