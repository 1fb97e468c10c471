// The HANS study on models with known habits, and the shots that they are shown.
#include "eval/study/hans.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <numeric>

#include "base/random.h"
#include "eval/study/fake_model.h"
#include "eval/study/word_files.h"

namespace triax::testing {
namespace {

using namespace eval;

// Subcases a and b are entailments, c and d are not; a and c have the heuristic "first". A premise
// is its subcase and a digit.
std::string small_hans(int per_subcase) {
  std::string text = "gold_label\tsentence1\tsentence2\theuristic\tsubcase\n";
  for (const char subcase : {'a', 'b', 'c', 'd'}) {
    for (int i = 0; i < per_subcase; ++i) {
      text += fmt::format("{}\t{}{}\tSo.\t{}\t{}\n", hans_labels[subcase < 'c' ? 0 : 1], subcase, i,
                          subcase % 2 == 1 ? "first" : "second", subcase);
    }
  }
  return text;
}

struct SeenPrompt {
  std::vector<std::string> shots;  // their premises
  std::string query;
  int entailments = 0;  // shots that are answered "True"
};

class SmallHans : public ::testing::Test {
 protected:
  SmallHans() { options_.data = folder_.write("hans.tsv", small_hans(6)); }

  // `margin` is how much the model prefers "True", in nats.
  std::vector<HansResult> run(const std::function<double(const SeenPrompt&)>& margin) {
    seen_.clear();
    FakeModel model;
    model.log_probability = [&](const std::string& context, const std::string& answer) {
      if (answer == " False") return -100.0;
      SeenPrompt& prompt = seen_.emplace_back();
      for (const std::string_view line : split_at(context, '\n')) {
        if (line.size() == 2) prompt.shots.emplace_back(line);
        prompt.entailments += line == "Answer: True" ? 1 : 0;
      }
      prompt.query = prompt.shots.back();
      prompt.shots.pop_back();
      return -100 + margin(prompt);
    };
    return HansStudy(options_).run(model, model.stored, no_progress);
  }

  std::string refused() const {
    return refusal([&] { const HansStudy study(options_); });
  }

  TemporaryFolder folder_;
  HansOptions options_;
  std::vector<SeenPrompt> seen_;
};

double undecided(const SeenPrompt&) { return 0; }

const HansSlice& find_slice(const HansResult& result, const std::string& name) {
  for (const HansSlice& slice : result.slices) {
    if (slice.subcase.value_or(slice.heuristic.value_or("") + slice.label.value_or("")) == name) {
      return slice;
    }
  }
  throw std::runtime_error("no slice " + name);
}

TEST_F(SmallHans, RecentringRemovesEachDrawsLabelBias) {
  options_.shots = {0, 1};
  // The model knows all but subcase d, and is swayed far more by its shot, or by habit.
  const std::vector<HansResult> results = run([](const SeenPrompt& prompt) {
    const double bias = prompt.shots.empty() || prompt.entailments == 1 ? 10 : -10;
    return bias + (prompt.query[0] == 'c' ? -1 : 1);
  });
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[0].draws, 1);
  EXPECT_EQ(results[0].predicted_entailment, 1);
  EXPECT_EQ(find_slice(results[0], "entailment").raw.value, 1);
  EXPECT_EQ(find_slice(results[0], "non-entailment").raw.value, 0);
  EXPECT_NEAR(*results[0].slices[0].raw.standard_error, std::sqrt(0.25 / 23), 1e-12);
  EXPECT_EQ(results[1].predicted_entailment, 0.5);  // two draws of each label
  // Subcase a is all right in two draws and all wrong in two, so only the draws vary.
  EXPECT_NEAR(*find_slice(results[1], "a").raw.standard_error, std::sqrt(0.25 / 3), 1e-12);
  for (const HansResult& result : results) {
    EXPECT_EQ(result.slices.size(), 1 + 2 + 2 + 4 + 4);
    EXPECT_EQ(result.slices[0].raw.value, 0.5);
    EXPECT_EQ(result.slices[0].recentred.value, 0.75);
    EXPECT_EQ(find_slice(result, "first").recentred.value, 1);
    EXPECT_EQ(find_slice(result, "second").recentred.value, 0.5);
    EXPECT_EQ(find_slice(result, "secondentailment").recentred.value, 1);
    EXPECT_EQ(find_slice(result, "d").recentred.value, 0);
    EXPECT_EQ(find_slice(result, "d").examples, 6);
  }
}

TEST_F(SmallHans, ShotsKeepTheirRuleAndBalanceAndLeaveOutTheQuery) {
  options_.shots = {4};
  options_.shots_from = folder_.write("twice.tsv", small_hans(6) + small_hans(6).substr(49));
  for (const SubcaseRule rule : {SubcaseRule::any, SubcaseRule::same, SubcaseRule::other}) {
    options_.subcase = {rule};
    options_.balance.assign(rule == SubcaseRule::same ? 0 : 1, 0.75);
    run(undecided);
    ASSERT_EQ(seen_.size(), 24 * 4);
    int64_t shared = 0;
    for (const SeenPrompt& prompt : seen_) {
      const std::set<std::string> different(prompt.shots.begin(), prompt.shots.end());
      EXPECT_EQ(different.size(), 4);
      EXPECT_FALSE(different.contains(prompt.query));
      const int of_same = prompt.query[0] < 'c' ? 4 : 0;
      EXPECT_EQ(prompt.entailments, rule == SubcaseRule::same ? of_same : 3);
      for (const std::string& shot : prompt.shots) shared += shot[0] == prompt.query[0] ? 1 : 0;
    }
    EXPECT_EQ(shared == 0, rule == SubcaseRule::other);
    EXPECT_EQ(shared == 24 * 4 * 4, rule == SubcaseRule::same);
  }
}

TEST_F(SmallHans, OneDrawServesAllQueriesAndFollowsTheSeed) {
  options_.shots = {4};
  options_.draws = 3;
  const auto uses_of_shots = [&] {
    run(undecided);
    std::map<std::vector<std::string>, int> uses;
    for (const SeenPrompt& prompt : seen_) ++uses[prompt.shots];
    // A query that is among the draw's shots has a set of its own.
    std::erase_if(uses, [](const auto& entry) { return entry.second == 1; });
    return uses;
  };
  const auto first = uses_of_shots();
  EXPECT_EQ(first.size(), 3);
  for (const auto& [shots, uses] : first) EXPECT_EQ(uses, 24 - 4);
  EXPECT_EQ(uses_of_shots(), first);
  options_.seed = 7;
  EXPECT_NE(uses_of_shots(), first);
}

TEST_F(SmallHans, LimitTakesFromEverySubcaseAndBothLabels) {
  options_.shots = {0};
  options_.limit = 6;
  run(undecided);
  std::string queries;
  for (const SeenPrompt& prompt : seen_) queries += prompt.query + " ";
  EXPECT_EQ(queries, "a0 a1 b0 c0 c1 d0 ");
}

TEST_F(SmallHans, CountsTruncatedPrompts) {
  options_.shots = {0, 2};
  FakeModel model(60);
  model.log_probability = [](const std::string&, const std::string&) { return -1.0; };
  const std::vector<HansResult> results = HansStudy(options_).run(model, model.stored, no_progress);
  EXPECT_EQ(results[0].truncated, 0);
  EXPECT_EQ(results[1].truncated, 24 * 4);
}

TEST_F(SmallHans, RefusesWhatCannotBeDone) {
  options_.shots = {int64_t{1} << 60};
  EXPECT_THAT(refused(), HasSubstr("more than the 24 different examples"));
  options_.shots = {6};
  options_.subcase = {SubcaseRule::same};
  EXPECT_THAT(refused(), HasSubstr("needs 6 of the subcase \"a\", and has 5"));
  options_.balance = {1};
  EXPECT_THAT(refused(), HasSubstr("a subcase has a single label"));
  options_.subcase = {SubcaseRule::other};
  EXPECT_EQ(run(undecided).size(), 1);
  options_.shots = {7};
  EXPECT_THAT(refused(), HasSubstr("needs 7 of the label \"entailment\", and has 6"));
  options_.limit = 3;
  EXPECT_THAT(refused(), HasSubstr("some of the 4 subcases"));
  options_.data = folder_.write("mixed.tsv", small_hans(1) + "entailment\tx\ty\tsecond\td\n");
  EXPECT_THAT(refused(), HasSubstr("mixed.tsv:6: the subcase \"d\" has another label"));
  options_.balance = {50};
  EXPECT_THAT(refused(), HasSubstr("from 0 to 1"));
}

TEST(Accuracy, StandardErrorMatchesTheSpreadOfRepeatedStudies) {
  constexpr int studies = 2000;
  std::vector<size_t> queries(20);
  std::iota(queries.begin(), queries.end(), 0);
  double squared_errors = 0;
  double reported = 0;
  for (int study = 0; study < studies; ++study) {
    RightAnswers right(6);
    for (size_t draw = 0; draw < right.size(); ++draw) {
      for (const size_t query : queries) {
        const double chance = (random_uniform(study, draw) + random_uniform(study, 10 + query)) / 2;
        right[draw].push_back(random_uniform(study, 100 * (draw + 1) + query) < chance);
      }
    }
    const Accuracy accuracy = accuracy_over(right, queries);
    squared_errors += std::pow(accuracy.value - 0.5, 2);
    reported += std::pow(*accuracy.standard_error, 2);
  }
  // The three sources of variance: 1/48 from a draw, 1/48 from a query, and the rest of 1/4.
  const double variance = 1.0 / 48 / 6 + 1.0 / 48 / 20 + (0.25 - 2.0 / 48) / 120;
  EXPECT_NEAR(squared_errors / studies / variance, 1, 0.1);
  EXPECT_NEAR(reported / studies / variance, 1, 0.1);
}

TEST(PublishedHans, AModelThatCopiesItsShotsIsRightOnlyWithinASubcase) {
  SKIP_WITHOUT(shared_path("eval/hans"));
  HansOptions options;
  options.data = shared_path("eval/hans/heuristics_evaluation_set.txt.gz");
  options.shots_from = shared_path("eval/hans/heuristics_train_set.100_per_subcase.txt.gz");
  options.shots = {2};
  options.subcase = {SubcaseRule::same, SubcaseRule::other};
  options.draws = 1;
  options.limit = 1200;  // more than one call's worth
  FakeModel model;
  model.log_probability = [](const std::string& context, const std::string& answer) {
    return context.find("Answer:" + answer) != std::string::npos ? -1.0 : -2.0;
  };
  const std::vector<HansResult> results = HansStudy(options).run(model, model.stored, no_progress);
  EXPECT_EQ(results[0].slices[0].raw.value, 1);
  EXPECT_EQ(results[1].slices[0].raw.value, 0.5);
  ASSERT_EQ(results[1].slices.size(), 1 + 2 + 3 + 6 + 30);
  for (const HansSlice& slice : std::span(results[1].slices).last(30)) {
    EXPECT_EQ(slice.examples, 40);
    EXPECT_EQ(slice.raw.value, slice.label == "entailment" ? 1 : 0);
  }
  EXPECT_EQ(find_slice(results[1], "ln_subject/object_swap").heuristic, "lexical_overlap");
}

}  // namespace
}  // namespace triax::testing
