// The split, the order within a source and the blend of sources, none of which needs a file.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "corpus/tokens/blend.h"
#include "corpus/tokens/permutation.h"
#include "corpus/tokens/sample_order.h"
#include "raw_tokens.h"

namespace triax::testing {
namespace {

using namespace corpus;

class ListedDocuments : public Documents {
 public:
  explicit ListedDocuments(const std::vector<int64_t>& lengths) {
    for (const int64_t length : lengths) starts_.push_back(starts_.back() + length);
  }

  int64_t count() const override { return std::ssize(starts_) - 1; }
  int64_t tokens() const override { return starts_.back(); }
  Range document(int64_t index) const override {
    return {starts_.at(index), starts_.at(index + 1)};
  }
  bool starts_at(int64_t place) const { return std::ranges::binary_search(starts_, place); }

 private:
  std::vector<int64_t> starts_{0};
};

// Documents of uneven lengths around `mean`, computed on demand.
class ImaginedDocuments : public Documents {
 public:
  ImaginedDocuments(int64_t count, int64_t mean) : count_(count), mean_(mean) {}

  int64_t count() const override { return count_; }
  int64_t tokens() const override { return count_ * mean_; }
  Range document(int64_t index) const override {
    ++looks;
    return {start(index), start(index + 1)};
  }

  mutable int64_t looks = 0;

 private:
  int64_t start(int64_t index) const {
    const bool is_end = index == 0 || index == count_;
    return index * mean_ + (is_end ? 0 : static_cast<int64_t>(random_bits(1, index) % mean_));
  }

  int64_t count_;
  int64_t mean_;
};

std::vector<int64_t> places_of(const std::vector<Range>& pieces) {
  std::vector<int64_t> places;
  for (const Range piece : pieces) {
    for (int64_t place = piece.begin; place < piece.end; ++place) places.push_back(place);
  }
  return places;
}

TEST(Permute, IsAPermutationOfAnySize) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 256, 257, 1000, 4097}) {
    std::vector<int64_t> values = counting(size);
    for (int64_t& value : values) value = permute(size, size, value);
    std::ranges::sort(values);
    EXPECT_EQ(values, counting(size));
  }
}

TEST(Permute, GivesEveryOrderOfFourEquallyOften) {
  std::map<std::vector<int64_t>, int> counts;
  for (uint64_t key = 0; key < 24'000; ++key) {
    ++counts[{permute(key, 4, 0), permute(key, 4, 1), permute(key, 4, 2)}];
  }
  ASSERT_EQ(counts.size(), 24);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 4 * std::sqrt(1000));
}

TEST(Documents, FindsEveryTokenAmongVeryUnevenLengths) {
  std::vector<int64_t> lengths(3000, 1);
  lengths[0] = lengths[7] = lengths[8] = lengths[2999] = 0;
  lengths[2000] = int64_t{1} << 40;
  const ListedDocuments documents(lengths);
  for (int64_t index = 0; index < documents.count(); ++index) {
    const Range places = documents.document(index);
    if (places.empty()) continue;
    ASSERT_EQ(documents.find(places.begin), index);
    ASSERT_EQ(documents.find(places.end - 1), index);
  }
}

int64_t training_tokens(const Documents& documents, double fraction, int64_t least) {
  const RangeSet held = held_out(documents, {SplitRule::Kind::end, fraction}, least);
  EXPECT_TRUE(held.empty() || (held.size() == 1 && held[0].end == documents.tokens()));
  return documents.tokens() - size_of(held);
}

RangeSet spread(const Documents& documents, double fraction, int64_t least = 9) {
  return held_out(documents, {.fraction = fraction}, least);
}

TEST(Split, SpreadsWholeDocumentsOverTheSourceAndNestsItsFractions) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::vector<int64_t> lengths(2000 + random_bits(seed, 0) % 3000);
    for (size_t i = 0; i < lengths.size(); ++i) {
      lengths[i] = static_cast<int64_t>(random_bits(seed, i + 1) % (i % 10 == 0 ? 300 : 30));
    }
    const ListedDocuments documents(lengths);
    const auto total = static_cast<double>(documents.tokens());
    RangeSet smaller;
    for (const double fraction : {0.02, 0.1, 0.5, 0.9}) {
      const RangeSet held = spread(documents, fraction);
      EXPECT_NEAR(size_of(held), fraction * total, 150);
      std::set<int> tenths;
      for (const Range range : held) {
        ASSERT_TRUE(documents.starts_at(range.begin) && documents.starts_at(range.end));
        tenths.insert(static_cast<int>(10 * static_cast<double>(range.begin) / total));
      }
      EXPECT_GE(tenths.size(), 9);
      smaller.insert(smaller.end(), held.begin(), held.end());
      EXPECT_EQ(merged(smaller), held);
      EXPECT_EQ(size_of(complement(held, documents.tokens())) + size_of(held), documents.tokens());
    }
  }
}

TEST(Split, CutsOnlyDocumentsThatAreTooLongToHoldOut) {
  const RangeSet stretches = spread(ListedDocuments({1'000'000}), 0.02);
  EXPECT_EQ(size_of(stretches), 20'000);
  EXPECT_EQ(stretches.size(), 10);
  const ListedDocuments even(std::vector<int64_t>(100, 100));
  EXPECT_EQ(size_of(spread(even, 0.024)), 200);
  EXPECT_EQ(size_of(spread(even, 0.024, 201)), 300);  // two documents are less than a sample
  EXPECT_EQ(size_of(spread(even, 0.003)), 30);
  EXPECT_EQ(size_of(spread(even, 0.003, 31)), 0);
  EXPECT_EQ(size_of(spread(ListedDocuments({}), 0.02)), 0);
}

// Stored runs resume on these values. If this fails, the change is wrong, not the values.
TEST(Split, StaysTheSameForEverAndLooksAtFewDocuments) {
  const ImaginedDocuments documents(300'000'000, 1130);
  const RangeSet held = spread(documents, 0.02, 2049);
  EXPECT_LT(documents.looks, 5000);
  EXPECT_NEAR(size_of(held), 0.02 * 339e9, 2000);
  EXPECT_EQ(held.size(), 656);
  EXPECT_EQ(held[100].begin, 52'554'931'385);
}

TEST(Split, AtTheEndTakesWholeDocumentsWhereThereAreEnough) {
  const ListedDocuments even(std::vector<int64_t>(100, 100));
  EXPECT_EQ(training_tokens(even, 0, 9), 10'000);
  EXPECT_EQ(training_tokens(even, 0.02, 9), 9800);
  EXPECT_EQ(training_tokens(even, 0.024, 9), 9800);
  EXPECT_EQ(training_tokens(even, 0.026, 9), 9700);
  EXPECT_EQ(training_tokens(even, 0.024, 201), 9700);  // two documents are less than a sample
  EXPECT_EQ(training_tokens(even, 0.003, 9), 9970);    // one would be far too much
  EXPECT_EQ(training_tokens(even, 0.003, 31), 10'000);
  EXPECT_EQ(training_tokens(ListedDocuments({10'000}), 0.02, 9), 9800);
  EXPECT_EQ(training_tokens(ListedDocuments({10'000}), 0.9, 9), 1000);
  EXPECT_EQ(training_tokens(ListedDocuments({9990, 10, 0}), 0.02, 9), 9800);
  EXPECT_EQ(training_tokens(ListedDocuments({}), 0.02, 9), 0);
}

// The samples of an epoch must chain, by their shared tokens, into one text that has no token
// twice.
void expect_sound_epoch(const ListedDocuments& documents, int64_t tokens, int64_t length,
                        int64_t epoch) {
  const SampleOrder order(documents, {{0, tokens}}, length);
  ASSERT_EQ(order.samples(), (tokens - 1) / length);
  std::vector<int> as_input(tokens);
  std::vector<int> as_target(tokens);
  for (int64_t i = 0; i < order.samples(); ++i) {
    const auto pieces = order.training_sample(tokens, epoch * order.samples() + i);
    const auto places = places_of(pieces);
    ASSERT_EQ(places.size(), length + 1);
    for (int64_t k = 0; k < length; ++k) {
      ASSERT_EQ(++as_input.at(places[k]), 1);
      ASSERT_EQ(++as_target.at(places[k + 1]), 1);
    }
    for (size_t k = 0; k < pieces.size(); ++k) {
      ASSERT_EQ(documents.find(pieces[k].begin), documents.find(pieces[k].end - 1));
      if (k == 0) continue;
      ASSERT_TRUE(documents.starts_at(pieces[k].begin));
      ASSERT_TRUE(documents.starts_at(pieces[k - 1].end) || pieces[k - 1].end == tokens);
    }
  }
  int loose_ends = 0;
  for (int64_t place = 0; place < tokens; ++place)
    loose_ends += as_input[place] != as_target[place];
  EXPECT_EQ(loose_ends, order.samples() > 0 ? 2 : 0);
}

TEST(SampleOrder, UsesEachTokenOnceAnEpochAndBreaksDocumentsOnlyAtTheEndsOfSamples) {
  for (uint64_t trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    const bool many = trial % 6 == 0;  // several blocks
    std::vector<int64_t> lengths(1 + random_bits(trial, 0) % (many ? 6000 : 40));
    for (size_t i = 0; i < lengths.size(); ++i) {
      lengths[i] = static_cast<int64_t>(random_bits(trial, 10 + i) % (i % 97 == 1 ? 300 : 9));
    }
    lengths[0] += 2;
    const ListedDocuments documents(lengths);
    const auto length = static_cast<int64_t>((many ? 20 : 1) + random_bits(trial, 1) % 30);
    const int64_t tokens = documents.tokens() - (trial % 2 == 0 ? 0 : documents.tokens() / 5);
    for (const int64_t epoch : {int64_t{0}, int64_t{1} << 33}) {
      expect_sound_epoch(documents, tokens, length, epoch);
    }
  }
}

TEST(SampleOrder, GivesDocumentsNewNeighboursEveryEpoch) {
  const ListedDocuments documents(std::vector<int64_t>(5000, 10));
  const SampleOrder order(documents, {{0, documents.tokens()}}, 64);
  std::set<std::pair<int64_t, int64_t>> neighbours;
  int64_t joins = 0;
  for (int64_t index = 0; index < 3 * order.samples(); ++index) {
    const auto pieces = order.training_sample(5, index);
    for (size_t k = 1; k < pieces.size(); ++k, ++joins) {
      neighbours.emplace(pieces[k - 1].end, pieces[k].begin);
    }
  }
  EXPECT_GT(joins, 14'900);
  EXPECT_GT(neighbours.size(), 0.99 * joins);
}

// Kolmogorov and Smirnov's distance of `places` from an even spread over `part`.
double unevenness(std::vector<int64_t> places, Range part) {
  std::ranges::sort(places);
  double distance = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    const double share = static_cast<double>(places[i] - part.begin) / part.size();
    distance = std::max(distance, std::abs(share - (i + 0.5) / places.size()));
  }
  return distance;
}

TEST(SampleOrder, SpreadsEachBatchOverTheSource) {
  for (const int64_t count : {int64_t{1}, int64_t{1'000'000}}) {
    const ImaginedDocuments documents(count, 100'000'000 / count);
    const Range part{1000, documents.tokens()};
    const SampleOrder order(documents, {part}, 128);
    for (int batch = 0; batch < 20; ++batch) {
      std::vector<int64_t> training;
      std::vector<int64_t> validation;
      for (int64_t index = 64 * batch; index < 64 * (batch + 1); ++index) {
        training.push_back(order.training_sample(9, index).front().begin);
        validation.push_back(order.validation_sample(index).front().begin);
      }
      // 64 independent draws exceed 0.28 once in 10,000 times.
      EXPECT_LT(unevenness(training, part), 0.28);
      EXPECT_LT(unevenness(validation, part), 0.28);
    }
  }
}

TEST(SampleOrder, CutsOneLongDocumentAtOtherPlacesEveryEpoch) {
  const ListedDocuments documents({100'000});
  const SampleOrder order(documents, {{0, 100'000}}, 100);
  std::set<int64_t> phases;
  for (int64_t epoch = 0; epoch < 10; ++epoch) {
    phases.insert(order.training_sample(1, epoch * order.samples()).front().begin % 100);
  }
  EXPECT_GE(phases.size(), 7);
}

TEST(SampleOrder, LooksAtASliverOfThePapersCorpus) {
  const ImaginedDocuments documents(300'000'000, 1130);
  const SampleOrder order(documents, {{0, training_tokens(documents, 0.02, 2049)}}, 2048);
  EXPECT_LT(documents.looks, 40);
  EXPECT_NEAR(order.samples(), 0.98 * 339e9 / 2048, 2);
  for (const int64_t epoch : {0, 1, 1000}) {
    documents.looks = 0;
    EXPECT_EQ(places_of(order.training_sample(1, epoch * order.samples() + 5)).size(), 2049);
    EXPECT_LT(documents.looks, 1100);
  }
}

// Stored runs resume on these values, which cover both limits on the size of a block.
TEST(SampleOrder, StaysTheSameForEver) {
  const ImaginedDocuments documents(1'000'000, 5000);
  const auto last_piece = [&](int64_t length) {
    return SampleOrder(documents, {{0, documents.tokens()}}, length)
        .training_sample(1, 2)
        .back()
        .end;
  };
  EXPECT_EQ(last_piece(2048), 3'362'314'586);
  EXPECT_EQ(last_piece(1 << 20), 1'627'806'037);
}

std::vector<SourceInfo> weighted(const std::vector<std::pair<std::string, double>>& weights) {
  std::vector<SourceInfo> sources;
  sources.reserve(weights.size());
  for (const auto& [name, weight] : weights) sources.push_back({name, weight});
  return sources;
}

// Draws `count` samples. Every source must go on from `taken` and stay close to its share.
void expect_to_follow(Blend& blend, const std::vector<SourceInfo>& sources, int count,
                      std::map<std::string, int64_t>& taken) {
  std::vector<int64_t> here(sources.size());
  for (int i = 1; i <= count; ++i) {
    const Draw draw = blend.next();
    ASSERT_GT(sources.at(draw.source).weight, 0);
    ASSERT_EQ(draw.index, taken[sources[draw.source].name]++);
    ++here[draw.source];
    for (size_t s = 0; s < sources.size(); ++s) {
      ASSERT_LT(std::abs(static_cast<double>(here[s]) - sources[s].weight * i), 2);
    }
  }
}

TEST(Blend, FollowsThePapersRule) {
  Blend blend(weighted({{"a", 0.25}, {"b", 0.5}, {"c", 0.25}}));
  // Position 0 counts as 1, and equals go to the first.
  for (const Draw draw : {Draw{1, 0}, {0, 0}, {2, 0}, {1, 1}, {0, 1}, {1, 2}, {2, 1}, {1, 3}}) {
    EXPECT_EQ(blend.next(), draw);
  }
  EXPECT_EQ(blend.position().samples, 8);
}

TEST(Blend, FollowsExtremeWeightsAndManySources) {
  std::vector<SourceInfo> many;
  for (int i = 1; i <= 300; ++i) many.push_back({std::to_string(i), i / 45'150.0});
  for (const auto& sources : {weighted({{"none", 0}, {"most", 0.999}, {"few", 0.001}}), many}) {
    Blend blend(sources);
    std::map<std::string, int64_t> taken;
    expect_to_follow(blend, sources, 50'000, taken);
  }
}

TEST(Blend, TakesNewWeightsAndSourcesAtOnceAndResumesExactly) {
  const std::vector<std::vector<SourceInfo>> phases = {
      weighted({{"a", 0.9}, {"b", 0.1}}),
      weighted({{"a", 0.2}, {"b", 0.8}}),
      weighted({{"c", 0.35}, {"b", 0.65}}),
      weighted({{"b", 0}, {"a", 0.3}, {"c", 0.7}}),
  };
  BlendPosition position;
  std::map<std::string, int64_t> taken;
  for (const auto& sources : phases) {
    Blend unbroken(sources, position);
    Blend twin = unbroken;
    expect_to_follow(unbroken, sources, 1001, taken);
    for (int i = 0; i < 1001; ++i) {
      Blend resumed(sources, position);
      ASSERT_EQ(resumed.next(), twin.next());
      position = resumed.position();
    }
    ASSERT_EQ(position, unbroken.position());
  }
  EXPECT_EQ(position.samples, 4004);
  ++position.samples;
  EXPECT_THAT(refusal([&] { Blend(phases[0], position).next(); }), HasSubstr("do not add up"));
}

}  // namespace
}  // namespace triax::testing
