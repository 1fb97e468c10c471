#include "corpus/tasks/prompts.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"

namespace triax::corpus {
namespace {

Candidate fill_candidate(const Task& task, const Template& prompt, const Example& example,
                         size_t choice) {
  const auto text_of = [&](const std::string& field) -> std::string_view {
    return task.has_choices() && field == "choice" ? example.choices[choice] : example.field(field);
  };
  return {prompt.fill(text_of), (task.leading_space ? " " : "") + task.answer.fill(text_of)};
}

}  // namespace

std::vector<Candidate> build_candidates(const Task& task, const Example& example,
                                        std::span<const Example* const> shots) {
  const Template& prompt = task.shot_prompt && !shots.empty() ? *task.shot_prompt : task.prompt;
  std::string solved;
  for (const Example* shot : shots) {
    const Candidate right = fill_candidate(task, prompt, *shot, shot->label);
    solved.append(right.context).append(right.continuation).append("\n\n");
  }
  std::vector<Candidate> candidates(std::max<size_t>(example.choices.size(), 1));
  for (size_t i = 0; i < candidates.size(); ++i) {
    candidates[i] = fill_candidate(task, prompt, example, i);
    candidates[i].context.insert(0, solved);
  }
  return candidates;
}

ShotPool::ShotPool(std::span<const Example> examples) {
  for (const Example& example : examples) add(example);
}

ShotPool::ShotPool(std::span<const Example* const> examples) {
  for (const Example* example : examples) add(*example);
}

// The last one stays, which for a RACE passage is the one with all its questions.
void ShotPool::add(const Example& example) {
  const auto [place, is_new] = places_.emplace(example.identity, size());
  if (is_new) examples_.emplace_back();
  examples_[place->second] = &example;
}

int64_t ShotPool::available_for(const Example& example) const {
  return size() - (places_.contains(example.identity) ? 1 : 0);
}

// The start of a Fisher-Yates shuffle, which keeps only the places that it has disturbed.
std::vector<const Example*> ShotPool::draw(const Example& example, int64_t count,
                                           uint64_t key) const {
  const int64_t available = available_for(example);
  ensure(count <= available, "the pool has enough shots");
  std::unordered_map<int64_t, int64_t> moved;
  if (available < size()) moved[places_.at(example.identity)] = available;
  const auto at = [&](int64_t place) { return moved.contains(place) ? moved[place] : place; };
  key = random_bits(key, example.identity);
  std::vector<const Example*> shots;
  shots.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = i + static_cast<int64_t>(random_bits(key, i) % (available - i));
    shots.push_back(examples_[at(place)]);
    const int64_t displaced = at(i);
    moved[place] = displaced;
  }
  return shots;
}

}  // namespace triax::corpus
