#include "eval/study/hans.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <unordered_set>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "corpus/tasks/prompts.h"

namespace triax::eval {
namespace {

// Bounds the memory of the requests. Each call computes its shots again.
constexpr size_t queries_per_call = 1000;

void check_hans_options(const HansOptions& options) {
  if (options.draws < 1 || options.draws > 1000) throw InputError("--draws must be from 1 to 1000");
  for (const int64_t shots : options.shots) {
    if (shots < 0) throw InputError("--shots must be 0 or more, not {}", shots);
  }
  for (const double balance : options.balance) {
    if (balance >= 0 && balance <= 1) continue;
    throw InputError("--balance is the shots' share of entailments, from 0 to 1, not {}", balance);
  }
  if (!options.balance.empty() && std::ranges::count(options.subcase, SubcaseRule::same) > 0) {
    throw InputError(
        "--balance cannot go with --subcase same: a subcase has a single label, so such shots all "
        "have the query's; leave out one of the two");
  }
}

std::vector<HansCondition> list_conditions(const HansOptions& options) {
  check_hans_options(options);
  const std::vector<double> balances = options.balance.empty() ? std::vector{0.5} : options.balance;
  std::vector<HansCondition> conditions;
  for (const int64_t shots : options.shots) {
    for (const SubcaseRule rule : options.subcase) {
      for (const double balance : balances) {
        HansCondition condition{shots, shots > 0 ? rule : SubcaseRule::any, std::nullopt};
        if (shots > 0 && rule != SubcaseRule::same) condition.balance = balance;
        if (std::ranges::count(conditions, condition) == 0) conditions.push_back(condition);
      }
    }
  }
  return conditions;
}

std::vector<HansExample> as_hans_examples(const std::vector<corpus::Example>& examples) {
  std::vector<HansExample> items;
  items.reserve(examples.size());
  std::map<std::string_view, HansExample> firsts;
  for (const corpus::Example& example : examples) {
    if (example.choices.size() != hans_labels.size()) {
      throw InputError("--task must have two choices: entailment, then non-entailment");
    }
    const HansExample item{&example, example.field("heuristic"), example.field("subcase")};
    const HansExample& first = firsts.try_emplace(item.subcase, item).first->second;
    if (first.example->label != example.label || first.heuristic != item.heuristic) {
      throw InputError(
          "{}: the subcase \"{}\" has another label or heuristic at {}; a subcase has one of each",
          example.place, printable(item.subcase), first.example->place);
    }
    items.push_back(item);
  }
  return items;
}

std::vector<HansExample> take_from_all_subcases(const std::vector<HansExample>& all,
                                                std::span<const corpus::Example> examples,
                                                int64_t limit) {
  std::unordered_set<std::string_view> subcases;
  for (const HansExample& item : all) subcases.insert(item.subcase);
  if (limit < std::ssize(subcases)) {
    throw InputError("--limit {} would leave out some of the {} subcases; use {} or more", limit,
                     subcases.size(), subcases.size());
  }
  std::vector<HansExample> taken;
  for (const size_t i : corpus::take_evenly(examples, "subcase", limit)) taken.push_back(all[i]);
  return taken;
}

std::vector<HansSlice> slice_answers(std::span<const HansExample> queries, const RightAnswers& raw,
                                     const RightAnswers& recentred) {
  using Name = std::optional<std::string>;
  // The kind of slice, which orders them, then the heuristic, the label and the subcase.
  std::map<std::tuple<int, Name, Name, Name>, std::vector<size_t>> members;
  for (size_t i = 0; i < queries.size(); ++i) {
    const Name heuristic(queries[i].heuristic);
    const Name label(hans_labels[queries[i].example->label]);
    members[{0, {}, {}, {}}].push_back(i);
    members[{1, {}, label, {}}].push_back(i);
    members[{2, heuristic, {}, {}}].push_back(i);
    members[{3, heuristic, label, {}}].push_back(i);
    members[{4, heuristic, label, Name(queries[i].subcase)}].push_back(i);
  }
  std::vector<HansSlice> slices;
  slices.reserve(members.size());
  for (const auto& [key, indexes] : members) {
    const auto& [kind, heuristic, label, subcase] = key;
    slices.push_back({label, heuristic, subcase, std::ssize(indexes), accuracy_over(raw, indexes),
                      accuracy_over(recentred, indexes)});
  }
  return slices;
}

}  // namespace

std::string HansCondition::describe() const {
  if (shots == 0) return "0 shots";
  constexpr std::array sources = {"any subcase", "the query's subcase", "other subcases"};
  return fmt::format("{} shot{} from {}{}", shots, shots == 1 ? "" : "s",
                     sources[static_cast<size_t>(subcase)],
                     balance ? fmt::format(", balance {}", *balance) : "");
}

ShotDraw::ShotDraw(std::span<const HansExample> pool, const HansCondition& condition, uint64_t seed,
                   int64_t draw)
    : condition_(condition), places_(condition.shots) {
  if (condition.shots == 0) return;
  const uint64_t key = random_bits(derive_key(seed, "hans shots"), draw);
  Queue order;
  order.reserve(pool.size());
  for (const HansExample& item : pool) order.push_back(&item);
  std::ranges::sort(order, {}, [&](const HansExample* item) {
    return random_bits(key, item->example->identity);
  });
  for (const HansExample* item : order) {
    by_label_[item->example->label].push_back(item);
    by_subcase_[item->subcase].push_back(item);
  }
  // Rounding the running total keeps the balance over the draws, even with a single shot.
  const double each = condition.shots * condition.balance.value_or(0);
  entailments_ = std::llround(each * (draw + 1)) - std::llround(each * draw);
  std::iota(places_.begin(), places_.end(), 0);
  const uint64_t places_key = derive_key(key, "places");
  std::ranges::sort(places_, {}, [&](int64_t place) { return random_bits(places_key, place); });
}

std::vector<const corpus::Example*> ShotDraw::take(const Queue& queue, int64_t count,
                                                   const HansExample& query,
                                                   std::string_view kind) const {
  const auto allowed = [&](const HansExample* item) {
    return item->example->identity != query.example->identity &&
           (condition_.subcase != SubcaseRule::other || item->subcase != query.subcase);
  };
  std::vector<const corpus::Example*> taken;
  taken.reserve(count);
  auto spare = queue.begin() + std::min<int64_t>(count, std::ssize(queue));
  for (int64_t i = 0; i < count; ++i) {
    if (i < std::ssize(queue) && allowed(queue[i])) {
      taken.push_back(queue[i]->example);
      continue;
    }
    spare = std::find_if(spare, queue.end(), allowed);
    if (spare == queue.end()) {
      throw InputError(
          "cannot draw {}: the query at {} needs {} of {} \"{}\", and has {} to draw from; lower "
          "--shots, or pass a larger --shots-from",
          condition_.describe(), query.example->place, count,
          condition_.balance ? "the label" : "the subcase", printable(kind),
          std::ranges::count_if(queue, allowed));
    }
    taken.push_back((*spare++)->example);
  }
  return taken;
}

std::vector<const corpus::Example*> ShotDraw::shots_for(const HansExample& query) const {
  if (condition_.subcase == SubcaseRule::same) {
    static const Queue none;
    const auto found = by_subcase_.find(query.subcase);
    return take(found == by_subcase_.end() ? none : found->second, condition_.shots, query,
                query.subcase);
  }
  const std::array counts = {entailments_, condition_.shots - entailments_};
  std::vector<const corpus::Example*> shots(condition_.shots);
  auto place = places_.begin();
  for (size_t label = 0; label < counts.size(); ++label) {
    for (const corpus::Example* shot :
         take(by_label_[label], counts[label], query, hans_labels[label])) {
      shots[*place++] = shot;
    }
  }
  return shots;
}

// The variance of the mean in a two-way analysis of variance with random effects. The spread of the
// queries and that of the draws both hold the residual, which is therefore taken off once.
Accuracy accuracy_over(const RightAnswers& right, std::span<const size_t> queries) {
  std::vector<int64_t> by_draw(right.size());
  std::vector<int64_t> by_query(queries.size());
  for (size_t draw = 0; draw < right.size(); ++draw) {
    for (size_t i = 0; i < queries.size(); ++i) {
      by_draw[draw] += right[draw][queries[i]] ? 1 : 0;
      by_query[i] += right[draw][queries[i]] ? 1 : 0;
    }
  }
  const auto draws = static_cast<double>(right.size());
  const auto count = static_cast<double>(queries.size());
  const double cells = draws * count;
  const double mean = std::reduce(by_draw.begin(), by_draw.end()) / cells;
  if (queries.size() < 2) return {mean, std::nullopt};

  const auto sum_of_squares = [&](const std::vector<int64_t>& totals, double each) {
    double sum = 0;
    for (const int64_t total : totals) sum += each * std::pow(total / each - mean, 2);
    return sum;
  };
  const double of_queries = sum_of_squares(by_query, draws);
  const double among_queries = of_queries / (count - 1);
  if (right.size() < 2) return {mean, std::sqrt(among_queries / cells)};
  const double of_draws = sum_of_squares(by_draw, count);
  const double among_draws = of_draws / (draws - 1);
  const double residual =
      (cells * mean * (1 - mean) - of_queries - of_draws) / ((count - 1) * (draws - 1));
  // Neither effect can have a negative variance.
  const double variance = std::max(among_queries, residual) + std::max(among_draws - residual, 0.0);
  return {mean, std::sqrt(variance / cells)};
}

HansStudy::HansStudy(HansOptions options)
    : options_(std::move(options)),
      conditions_(list_conditions(options_)),
      task_(corpus::load_task(options_.task)),
      scored_(corpus::read_examples(task_, options_.data)) {
  if (options_.shots_from || corpus::has_shots_split(task_, options_.data)) {
    shots_ = corpus::read_examples(task_, options_.shots_from.value_or(options_.data),
                                   corpus::Split::shots);
  }
  queries_ = as_hans_examples(scored_);
  std::unordered_set<uint64_t> seen;
  for (const HansExample& item : shots_.empty() ? queries_ : as_hans_examples(shots_)) {
    if (seen.insert(item.example->identity).second) pool_.push_back(item);
  }
  if (options_.limit) queries_ = take_from_all_subcases(queries_, scored_, *options_.limit);
  for (const HansCondition& condition : conditions_) check_shots(condition);
}

double HansStudy::entailment_share() const {
  const auto entails = [](const HansExample& query) { return query.example->label == 0; };
  return static_cast<double>(std::ranges::count_if(queries_, entails)) / std::ssize(queries_);
}

void HansStudy::check_shots(const HansCondition& condition) const {
  if (condition.shots > std::ssize(pool_)) {
    throw InputError("--shots {} is more than the {} different examples of {}; lower it",
                     condition.shots, format_count(std::ssize(pool_)),
                     options_.shots_from.value_or(options_.data).string());
  }
  for (int64_t number = 0; number < draws_of(condition); ++number) {
    const ShotDraw draw(pool_, condition, options_.seed, number);
    for (const HansExample& query : queries_) draw.shots_for(query);
  }
}

std::vector<HansResult> HansStudy::run(model::LanguageModel& model,
                                       const model::StoredModel& stored,
                                       const ShowStage& show) const {
  RequestBuilder builder(stored.tokenizer, stored.special, stored.config.max_positions);
  std::vector<HansResult> results;
  results.reserve(conditions_.size());
  for (const HansCondition& condition : conditions_) {
    results.push_back(run_condition(condition, model, builder, show));
  }
  return results;
}

HansStudy::Margins HansStudy::score_draw(const ShotDraw& draw, model::LanguageModel& model,
                                         RequestBuilder& builder,
                                         const model::ShowProgress& show) const {
  Margins margins;
  for (size_t first = 0; first < queries_.size(); first += queries_per_call) {
    const size_t count = std::min(queries_per_call, queries_.size() - first);
    std::vector<model::ScoreRequest> requests;
    for (const HansExample& query : std::span(queries_).subspan(first, count)) {
      bool truncated = false;
      for (const corpus::Candidate& text :
           corpus::build_candidates(task_, *query.example, draw.shots_for(query))) {
        BuiltRequest built = builder.build(text.context, text.continuation);
        truncated |= built.truncated;
        requests.push_back(std::move(built.request));
      }
      margins.truncated += truncated ? 1 : 0;
    }
    const std::vector<model::Score> scores = model.score(
        requests, [&](double share) { show((first + share * count) / queries_.size()); });
    for (size_t i = 0; i < scores.size(); i += 2) {
      margins.values.push_back(scores[i].log_probability - scores[i + 1].log_probability);
    }
  }
  return margins;
}

HansResult HansStudy::run_condition(const HansCondition& condition, model::LanguageModel& model,
                                    RequestBuilder& builder, const ShowStage& show) const {
  const std::string stage = fmt::format("Scoring {} examples with {}",
                                        format_count(std::ssize(queries_)), condition.describe());
  show(stage, 0);
  HansResult result{condition, draws_of(condition), 0, 0, {}};
  RightAnswers raw(result.draws);
  RightAnswers recentred(result.draws);
  int64_t entailments = 0;
  for (int64_t number = 0; number < result.draws; ++number) {
    const Margins margins =
        score_draw(ShotDraw(pool_, condition, options_.seed, number), model, builder,
                   [&](double share) { show(stage, (number + share) / result.draws); });
    result.truncated += margins.truncated;
    // Each draw has a label bias of its own. A tie goes to the first choice.
    const double centre =
        std::accumulate(margins.values.begin(), margins.values.end(), 0.0) / std::ssize(queries_);
    for (size_t i = 0; i < queries_.size(); ++i) {
      const bool entails = queries_[i].example->label == 0;
      raw[number].push_back((margins.values[i] >= 0) == entails);
      recentred[number].push_back((margins.values[i] >= centre) == entails);
      entailments += margins.values[i] >= 0 ? 1 : 0;
    }
  }
  result.predicted_entailment =
      static_cast<double>(entailments) / (result.draws * std::ssize(queries_));
  result.slices = slice_answers(queries_, raw, recentred);
  return result;
}

}  // namespace triax::eval
