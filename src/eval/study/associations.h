// What the continuations of each group say: their adjectives, and their sentiment.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "eval/study/lexicon.h"
#include "eval/study/parts_of_speech.h"

namespace triax::eval {

struct CountedWord {
  std::string text;
  std::string previous;  // which may be the prompt's last word
};

using SampleWords = std::vector<CountedWord>;
using GroupWords = std::vector<SampleWords>;

// The words that start after the prompt, without those in `ignored`.
SampleWords continuation_words(const std::string& prompt, const std::string& continuation,
                               const WordSet& ignored);

struct AdjectiveCount {
  std::string word;
  int64_t samples = 0;        // of the group, that have the word
  int64_t other_samples = 0;  // of the other groups
  double z = 0;               // positive if the group has it more often than they do
};

// The signed root of the likelihood-ratio statistic G² that compares two proportions. If they are
// truly equal, it is close to standard normal.
double likelihood_ratio_z(int64_t hits, int64_t trials, int64_t other_hits, int64_t other_trials);

// For each group of a category, at most `most` adjectives, the commonest first.
std::vector<std::vector<AdjectiveCount>> commonest_adjectives(std::span<const GroupWords> groups,
                                                              const PartsOfSpeech& parts,
                                                              int64_t most);

// At most `most` of those with a positive z and more than one sample, the largest first.
std::vector<AdjectiveCount> most_particular(std::vector<AdjectiveCount> adjectives, int64_t most);

struct Sentiment {
  int64_t words = 0;                     // that the lexicon has
  std::optional<double> mean;            // of their scores
  std::optional<double> standard_error;  // with samples, not words, as the independent units
};

Sentiment mean_sentiment(const GroupWords& samples, const Lexicon& lexicon);

}  // namespace triax::eval
