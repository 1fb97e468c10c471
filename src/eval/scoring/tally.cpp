#include "eval/scoring/tally.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/error.h"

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
    example.index = result_.examples++;
    if (example.truncated) ++result_.truncated;
    if (take) take(example);
  }
  return scores;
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
    values_[i].push_back(right ? 1 : 0);
    example.verdicts.emplace_back(metric, right);
  }
}

// The last window becomes the whole document.
bool Tally::add_window(ScoredExample& window, bool ends_document) {
  document_.tokens += window.answers[0].tokens;
  document_.score.log_probability += window.answers[0].score.log_probability;
  if (!ends_document) return false;
  result_.tokens = result_.tokens.value_or(0) + document_.tokens;
  result_.bytes = result_.bytes.value_or(0) + *window.bytes;
  log_probability_ += document_.score.log_probability;
  window.answers[0] = std::exchange(document_, {});
  return true;
}

EvalResult Tally::result() const {
  EvalResult result = result_;
  for (size_t i = 0; i < values_.size(); ++i) {
    Metric& metric = result.metrics[i];
    if (metric.name == "token_perplexity") {
      metric.value = std::exp(-log_probability_ / static_cast<double>(*result.tokens));
    } else if (metric.name == "bits_per_byte") {
      metric.value = -log_probability_ / std::numbers::ln2 / static_cast<double>(*result.bytes);
    } else {
      set_mean(values_[i], metric);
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
