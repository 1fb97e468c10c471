// Chooses the shots of the HANS study. One draw serves every query, so prompts share their start.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/tasks/examples.h"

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

}  // namespace triax::eval
