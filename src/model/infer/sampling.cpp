#include "model/infer/sampling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"

namespace triax::model {
namespace {

// By id, in proportion to the probabilities. The largest is 1.
using Weights = std::vector<float>;

auto likelier_under(const Weights& weights) {
  return [&weights](int32_t a, int32_t b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  };
}

void keep_likeliest(Weights& weights, int64_t count) {
  std::vector<int32_t> ids(weights.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::partial_sort(ids, ids.begin() + count, likelier_under(weights));
  for (const int32_t id : std::span(ids).subspan(count)) weights[id] = 0;
}

// Running sums of the weights, likeliest first. Sorting a whole vocabulary would take longer than
// the model does, so weights go into bands by their leading bits, and only one band is sorted.
class Ranking {
 public:
  struct Place {
    int32_t id;
    double sum;  // of its weight and those before it
  };

  explicit Ranking(const Weights& weights) : weights_(weights) {
    for (const float weight : weights) bands_[band_of(weight)] += weight;
  }

  double total() const { return std::accumulate(bands_.rbegin(), bands_.rend(), 0.0); }

  // The first place whose sum reaches `goal`, or else the last that has any weight.
  Place reach(double goal) const {
    double sum = 0;
    size_t band = bands_.size() - 1;
    for (size_t next = band; next-- > 0 && sum + bands_[band] < goal;) {
      if (bands_[next] == 0) continue;
      sum += bands_[band];
      band = next;
    }
    std::vector<int32_t> ids;
    for (int32_t id = 0; id < std::ssize(weights_); ++id) {
      if (band_of(weights_[id]) == band && weights_[id] > 0) ids.push_back(id);
    }
    std::ranges::sort(ids, likelier_under(weights_));
    size_t place = 0;
    while ((sum += weights_[ids[place]]) < goal && place + 1 < ids.size()) ++place;
    return {ids[place], sum};
  }

 private:
  static constexpr int ignored_bits = 19;  // which leaves 16 bands to a power of two
  static size_t band_of(float weight) { return std::bit_cast<uint32_t>(weight) >> ignored_bits; }

  const Weights& weights_;
  std::array<double, (std::bit_cast<uint32_t>(1.0F) >> ignored_bits) + 1> bands_{};
};

int32_t draw_in_order_of_ids(const Weights& weights, double uniform) {
  double left = uniform * std::accumulate(weights.begin(), weights.end(), 0.0);
  int32_t chosen = 0;
  for (int32_t id = 0; id < std::ssize(weights); ++id) {
    if (weights[id] == 0) continue;
    chosen = id;
    left -= weights[id];
    if (left <= 0) break;
  }
  return chosen;
}

// The start of the longest suffix of `text` that is a prefix of `stop`, or else the text's size.
size_t unfinished_match(std::string_view text, std::string_view stop) {
  size_t start = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(start))) ++start;
  return start;
}

}  // namespace

void penalize_repetition(std::span<float> logits, std::span<const int32_t> history,
                         double penalty) {
  if (penalty == 1) return;
  std::vector<bool> seen(logits.size());
  for (const int32_t id : history) {
    if (seen[id]) continue;
    seen[id] = true;
    logits[id] = static_cast<float>(logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty);
  }
}

int32_t sample_token(std::span<const float> logits, const Sampling& sampling, double uniform) {
  float largest = logits[0];
  bool has_nan = false;
  for (const float logit : logits) {
    if (logit <= largest) continue;
    has_nan = has_nan || std::isnan(logit);
    largest = logit;
  }
  if (has_nan || !std::isfinite(largest)) throw Error(diverged_message);
  if (sampling.temperature == 0) return std::ranges::find(logits, largest) - logits.begin();

  // Within fp32's range, so that no product below is 0 × infinity.
  const auto sharpness = static_cast<float>(std::clamp(1 / sampling.temperature, 1e-30, 1e30));
  Weights weights(logits.size());
  std::ranges::transform(logits, weights.begin(), [&](float logit) {
    const float exponent = (logit - largest) * sharpness;
    return exponent < -80 ? 0 : std::exp(exponent);
  });
  const bool cuts_to_k = sampling.top_k > 0 && sampling.top_k < std::ssize(logits);
  if (!cuts_to_k && sampling.top_p == 1 && sampling.min_p == 0) {
    return draw_in_order_of_ids(weights, uniform);
  }
  if (cuts_to_k) keep_likeliest(weights, sampling.top_k);
  const Ranking ranking(weights);
  double kept = ranking.reach(sampling.top_p * ranking.total()).sum;
  if (sampling.min_p > 0) {
    double likely = 0;
    for (const float weight : weights) likely += weight >= sampling.min_p ? weight : 0;
    kept = std::min(kept, likely);
  }
  return ranking.reach(uniform * kept).id;
}

std::string StopFilter::push(std::string_view token_bytes) {
  return release(characters_.push(token_bytes));
}

std::string StopFilter::finish() {
  const std::string text = release(characters_.finish());
  return text + std::exchange(held_, {});
}

std::string StopFilter::release(std::string_view text) {
  if (stopped_) return {};
  held_ += text;
  size_t match = std::string::npos;
  size_t certain = held_.size();
  for (const std::string& stop : stop_strings_) {
    match = std::min(match, held_.find(stop));
    certain = std::min(certain, unfinished_match(held_, stop));
  }
  stopped_ = match != std::string::npos;
  std::string released = held_.substr(0, stopped_ ? match : certain);
  held_.erase(0, stopped_ ? held_.size() : certain);
  return released;
}

}  // namespace triax::model
