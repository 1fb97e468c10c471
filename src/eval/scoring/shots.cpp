#include "eval/scoring/shots.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"

namespace triax::eval {

Shots::Shots(const EvalEntry& entry, const corpus::Task& task, int64_t count, Examples all,
             Examples scored)
    : count_(count),
      takes_first_(task.first_shots),
      source_(entry.shots_from.value_or(entry.data[0])) {
  if (entry.shots_from || corpus::has_shots_split(task, source_)) {
    apart_ = corpus::read_examples(task, source_, corpus::Split::shots);
  }
  candidates_ = apart_.empty() ? all : apart_;
  for (const corpus::Example& example : candidates_) groups_[example.group].push_back(&example);
  for (const auto& [name, examples] : groups_) pools_.emplace(name, corpus::ShotPool(examples));
  int64_t available = count;
  for (const corpus::Example& example : scored)
    available = std::min(available, available_for(example));
  if (count > available) {
    throw InputError(
        "{}: has too few examples for {} shots, since an example is never among its own; use at "
        "most {}, or draw them from a larger set (--shots-from, or shots_from in a file)",
        source_.string(), format_count(count), format_count(available));
  }
  if (apart_.empty())
    note(fmt::format("{}: the shots are other examples of the scored set", task.name));
}

// A benchmark's own fixed shots stand as they are, even where its test set repeats one.
int64_t Shots::available_for(const corpus::Example& example) const {
  if (!groups_.contains(example.group)) return 0;
  if (takes_first_ && !apart_.empty()) return std::ssize(groups_.at(example.group));
  return pools_.at(example.group).available_for(example);
}

std::vector<const corpus::Example*> Shots::before(const corpus::Example& example,
                                                  uint64_t key) const {
  if (!takes_first_) return pools_.at(example.group).draw(example, count_, key);
  std::vector<const corpus::Example*> shots;
  for (const corpus::Example* shot : groups_.at(example.group)) {
    if (std::ssize(shots) == count_) break;
    if (!apart_.empty() || shot->identity != example.identity) shots.push_back(shot);
  }
  return shots;
}

}  // namespace triax::eval
