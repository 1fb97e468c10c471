// The HANS study: how shots change a model's reliance on syntactic heuristics.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/tasks/examples.h"
#include "corpus/tasks/task.h"
#include "eval/scoring/requests.h"
#include "eval/study/progress.h"
#include "model/checkpoint/stored_model.h"

namespace triax::eval {

constexpr std::array<std::string_view, 2> hans_labels = {"entailment", "non-entailment"};

// Whether shots may, must or must not have the query's subcase.
enum class SubcaseRule : uint8_t { any, same, other };
constexpr std::array<std::string_view, 3> subcase_rule_names = {"any", "same", "other"};

struct HansCondition {
  int64_t shots = 0;
  SubcaseRule subcase = SubcaseRule::any;
  std::optional<double>
      balance;  // the shots' share of entailments; none without shots or for `same`

  std::string describe() const;  // "4 shots from any subcase, balance 0.5"
  bool operator==(const HansCondition&) const = default;
};

struct HansExample {
  const corpus::Example* example = nullptr;
  std::string_view heuristic;
  std::string_view subcase;
};

// Chooses the shots of the HANS study. One draw serves every query, so prompts share their start.
class ShotDraw {
 public:
  // The pool holds each question once, and outlives this. Draws of one number and seed take the
  // pool in the same order under every condition.
  ShotDraw(std::span<const HansExample> pool, const HansCondition& condition, uint64_t seed,
           int64_t draw);

  // The draw's shots. Any that this query may not see, such as itself, are replaced by others
  // with the same label. Throws InputError if the pool has too few.
  std::vector<const corpus::Example*> shots_for(const HansExample& query) const;

 private:
  using Queue = std::vector<const HansExample*>;

  std::vector<const corpus::Example*> take(const Queue& queue, int64_t count,
                                           const HansExample& query, std::string_view kind) const;

  HansCondition condition_;
  std::array<Queue, 2> by_label_;
  std::map<std::string_view, Queue> by_subcase_;
  int64_t entailments_ = 0;
  std::vector<int64_t> places_;  // in the prompt, of the entailments and then of the others
};

// Accuracy when each query is asked under several draws of shots.
struct Accuracy {
  double value = 0;
  std::optional<double> standard_error;  // none for a single query
};

using RightAnswers = std::vector<std::vector<bool>>;  // [draw][query]

// Over the given queries. The standard error takes both queries and draws as random samples.
Accuracy accuracy_over(const RightAnswers& right, std::span<const size_t> queries);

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

  int64_t draws_of(const HansCondition& c) const { return c.shots > 0 ? options_.draws : 1; }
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
