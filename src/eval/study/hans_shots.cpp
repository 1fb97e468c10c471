#include "eval/study/hans_shots.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/random.h"
#include "corpus/records/value.h"

namespace triax::eval {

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

}  // namespace triax::eval
