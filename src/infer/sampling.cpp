#include "infer/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"

namespace triax {
namespace {

struct Candidate {
  int32_t id;
  double weight;  // in proportion to its probability
};

double total_weight(const std::vector<Candidate>& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

// The place of the candidate at which the running sum of the weights first reaches `share` of all.
size_t place_at_share(const std::vector<Candidate>& candidates, double share) {
  double left = share * total_weight(candidates);
  size_t place = 0;
  while (place + 1 < candidates.size() && (left -= candidates[place].weight) > 0) ++place;
  return place;
}

void keep_likeliest(std::vector<Candidate>& candidates, const Sampling& sampling) {
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + sampling.top_k, likelier);
    candidates.resize(sampling.top_k);
  }
  if (sampling.top_p < 1) {
    std::ranges::sort(candidates, likelier);
    candidates.resize(place_at_share(candidates, sampling.top_p) + 1);
  }
}

}  // namespace

int32_t sample_token(std::span<const float> logits, const Sampling& sampling, double uniform) {
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float x) { return std::isnan(x); })) {
    throw Error("the model gives logits that are not finite; its weights have diverged");
  }
  if (sampling.temperature == 0) return static_cast<int32_t>(best - logits.begin());

  std::vector<Candidate> candidates;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    const double weight = std::exp((logits[id] - *best) / sampling.temperature);
    if (weight > 0) candidates.push_back({id, weight});
  }
  keep_likeliest(candidates, sampling);
  return candidates[place_at_share(candidates, uniform)].id;
}

}  // namespace triax
