// The HANS study: how shots change a model's reliance on syntactic heuristics.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "corpus/tasks/task.h"
#include "eval/scoring/requests.h"
#include "eval/study/accuracy.h"
#include "eval/study/hans_shots.h"
#include "eval/study/progress.h"
#include "model/checkpoint/stored_model.h"

namespace triax::eval {

// Each member holds the flag of the same name. Every combination of the three lists is a condition.
struct HansOptions {
  std::string task = "hans";
  Path data;
  std::optional<Path> shots_from;
  std::vector<int64_t> shots = {0, 1, 32};
  std::vector<SubcaseRule> subcase = {SubcaseRule::any};
  std::vector<double> balance;  // none: 0.5, where the rule leaves a choice
  int64_t draws = 4;
  std::optional<int64_t> limit;
  uint64_t seed = 1234;
};

// The queries that have all of the properties that are given.
struct HansSlice {
  std::optional<std::string> label, heuristic, subcase;
  int64_t examples = 0;
  Accuracy raw;
  Accuracy recentred;
};

struct HansResult {
  HansCondition condition;
  int64_t draws = 0;
  int64_t truncated = 0;            // prompts, of which there is one for each query and draw
  double predicted_entailment = 0;  // the share of the raw answers
  // All queries, then by label, by heuristic, by both, and by subcase.
  std::vector<HansSlice> slices;
};

// Immutable, so safe from any thread.
class HansStudy {
 public:
  // Reads the data. Throws InputError, also for a condition that the shots cannot meet.
  explicit HansStudy(HansOptions options);
  HansStudy(const HansStudy&) = delete;
  HansStudy& operator=(const HansStudy&) = delete;

  const HansOptions& options() const { return options_; }
  const corpus::Task& task() const { return task_; }
  double entailment_share() const;  // of the queries

  std::vector<HansResult> run(model::LanguageModel& model, const model::StoredModel& stored,
                              const ShowStage& show) const;

 private:
  struct Margins {
    std::vector<double> values;  // for each query, log P(entailment) - log P(non-entailment)
    int64_t truncated = 0;
  };

  int64_t draws_of(const HansCondition& condition) const;
  void check_shots(const HansCondition& condition) const;
  Margins score_draw(const ShotDraw& draw, model::LanguageModel& model, RequestBuilder& builder,
                     const model::ShowProgress& show) const;
  HansResult run_condition(const HansCondition& condition, model::LanguageModel& model,
                           RequestBuilder& builder, const ShowStage& show) const;

  HansOptions options_;
  std::vector<HansCondition> conditions_;
  corpus::Task task_;
  std::vector<corpus::Example> scored_, shots_;
  std::vector<HansExample> queries_, pool_;  // they point into the two above
};

}  // namespace triax::eval
