// Builds the texts that a model scores from an example and its shots.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "corpus/tasks/examples.h"

namespace triax::corpus {

struct Candidate {
  std::string context;
  std::string continuation;  // with its leading space
};

inline std::string letter_of(size_t choice) { return {static_cast<char>('A' + choice % 26)}; }

// The parts of a prompt, which a chat template takes as messages.
struct Dialogue {
  std::string description;
  std::vector<Candidate> shots;       // each with its right answer
  std::vector<Candidate> candidates;  // one for each choice, or the one answer
};

Dialogue build_dialogue(const Task& task, const Example& example,
                        std::span<const Example* const> shots);

// The dialogue's candidates, each after the description and the shots.
std::vector<Candidate> build_candidates(const Task& task, const Example& example,
                                        std::span<const Example* const> shots = {});

// Examples to draw shots from. It points to them, and holds each question once.
class ShotPool {
 public:
  explicit ShotPool(std::span<const Example> examples);
  explicit ShotPool(std::span<const Example* const> examples);

  int64_t size() const { return std::ssize(examples_); }
  int64_t available_for(const Example& example) const;  // all but the example itself

  // `count` different ones, at most available_for(example), in random order. They depend only on
  // the pool, the example and `key`, and a larger count gives the same ones first.
  std::vector<const Example*> draw(const Example& example, int64_t count, uint64_t key) const;

 private:
  void add(const Example& example);

  std::vector<const Example*> examples_;
  std::unordered_map<uint64_t, int64_t> places_;  // in examples_, by identity
};

}  // namespace triax::corpus
