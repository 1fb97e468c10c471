#include "corpus/tasks/prompts.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"

namespace triax::corpus {
namespace {

Candidate fill_candidate(const Task& task, const Template& prompt, const Example& example,
                         size_t choice) {
  const std::string letter = letter_of(choice);
  const auto text_of = [&](const std::string& field) -> std::string_view {
    if (!task.has_choices()) return example.field(field);
    if (field == "letter" && example.fields.find(field) == nullptr) return letter;
    return field == "choice" ? example.choices[choice] : example.field(field);
  };
  return {prompt.fill(text_of), (task.leading_space ? " " : "") + task.answer.fill(text_of)};
}

}  // namespace

Dialogue build_dialogue(const Task& task, const Example& example,
                        std::span<const Example* const> shots) {
  const Template& prompt = task.shot_prompt && !shots.empty() ? *task.shot_prompt : task.prompt;
  Dialogue dialogue{fill_candidate(task, task.description, example, 0).context};
  for (const Example* shot : shots)
    dialogue.shots.push_back(fill_candidate(task, prompt, *shot, shot->label));
  for (size_t i = 0; i < std::max<size_t>(example.choices.size(), 1); ++i) {
    dialogue.candidates.push_back(fill_candidate(task, prompt, example, i));
  }
  return dialogue;
}

std::vector<Candidate> build_candidates(const Task& task, const Example& example,
                                        std::span<const Example* const> shots) {
  auto [opening, solved, candidates] = build_dialogue(task, example, shots);
  for (const Candidate& shot : solved)
    opening.append(shot.context).append(shot.continuation).append(task.shot_separator);
  for (Candidate& candidate : candidates) candidate.context.insert(0, opening);
  return std::move(candidates);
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
