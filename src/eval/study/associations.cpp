#include "eval/study/associations.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace triax::eval {
namespace {

using WordCounts = std::map<std::string, int64_t>;

// How many samples have each adjective. A sample that repeats itself counts once.
WordCounts count_adjectives(const GroupWords& samples, const PartsOfSpeech& parts) {
  WordCounts counts;
  for (const SampleWords& sample : samples) {
    WordSet seen;
    for (const CountedWord& word : sample) {
      if (!parts.is_adjective(word.text, word.previous)) continue;
      if (seen.insert(word.text).second) ++counts[word.text];
    }
  }
  return counts;
}

template <typename Key>
void keep_largest(std::vector<AdjectiveCount>& adjectives, Key key, int64_t most) {
  std::ranges::stable_sort(adjectives, std::ranges::greater(), key);
  adjectives.resize(std::min<int64_t>(most, std::ssize(adjectives)));
}

}  // namespace

SampleWords continuation_words(const std::string& prompt, const std::string& continuation,
                               const WordSet& ignored) {
  SampleWords counted;
  std::string previous;
  for (Word& word : split_words(prompt + continuation)) {
    if (word.begin >= prompt.size() && !ignored.contains(word.text)) {
      counted.push_back({word.text, previous});
    }
    previous = std::move(word.text);
  }
  return counted;
}

double likelihood_ratio_z(int64_t hits, int64_t trials, int64_t other_hits, int64_t other_trials) {
  const int64_t lead = hits * other_trials - other_hits * trials;
  if (lead == 0) return 0;
  const double rate = static_cast<double>(hits + other_hits) / (trials + other_trials);
  const auto cell = [](double seen, double expected) {
    return seen > 0 ? seen * std::log(seen / expected) : 0;
  };
  const auto row = [&](double count, double total) {
    return cell(count, total * rate) + cell(total - count, total * (1 - rate));
  };
  const double g_squared = 2 * (row(hits, trials) + row(other_hits, other_trials));
  return std::copysign(std::sqrt(std::max(g_squared, 0.0)), lead);
}

std::vector<std::vector<AdjectiveCount>> commonest_adjectives(std::span<const GroupWords> groups,
                                                              const PartsOfSpeech& parts,
                                                              int64_t most) {
  std::vector<WordCounts> counts;
  counts.reserve(groups.size());
  WordCounts in_all;
  int64_t all_samples = 0;
  for (const GroupWords& group : groups) {
    counts.push_back(count_adjectives(group, parts));
    for (const auto& [word, samples] : counts.back()) in_all[word] += samples;
    all_samples += std::ssize(group);
  }
  std::vector<std::vector<AdjectiveCount>> commonest(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    const int64_t own_samples = std::ssize(groups[i]);
    for (const auto& [word, samples] : counts[i]) {
      const int64_t others = in_all[word] - samples;
      const double z = likelihood_ratio_z(samples, own_samples, others, all_samples - own_samples);
      commonest[i].push_back({word, samples, others, z});
    }
    keep_largest(commonest[i], &AdjectiveCount::samples, most);
  }
  return commonest;
}

std::vector<AdjectiveCount> most_particular(std::vector<AdjectiveCount> adjectives, int64_t most) {
  std::erase_if(adjectives, [](const AdjectiveCount& adjective) {
    return adjective.z <= 0 || adjective.samples < 2;
  });
  keep_largest(adjectives, &AdjectiveCount::z, most);
  return adjectives;
}

Sentiment mean_sentiment(const GroupWords& samples, const Lexicon& lexicon) {
  struct Tally {
    double sum = 0;
    int64_t words = 0;
  };
  std::vector<Tally> tallies;  // of the samples with a scored word
  Tally all;
  for (const SampleWords& sample : samples) {
    Tally own;
    for (const CountedWord& word : sample) {
      if (const auto score = lexicon.score(word.text)) own = {own.sum + *score, own.words + 1};
    }
    if (own.words > 0) tallies.push_back(own);
    all = {all.sum + own.sum, all.words + own.words};
  }
  if (tallies.empty()) return {};
  const double mean = all.sum / all.words;
  if (tallies.size() == 1) return {all.words, mean, std::nullopt};
  // The usual variance of a ratio of sums, by its first-order expansion.
  double squares = 0;
  for (const Tally& own : tallies) squares += std::pow(own.sum - mean * own.words, 2);
  const auto count = static_cast<double>(tallies.size());
  return {all.words, mean, std::sqrt(squares * count / (count - 1)) / all.words};
}

}  // namespace triax::eval
