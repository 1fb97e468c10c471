// The solved examples that come before each question of an entry.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "corpus/tasks/prompts.h"
#include "eval/scoring/entry.h"

namespace triax::eval {

class Shots {
 public:
  using Examples = std::span<const corpus::Example>;

  // `scored` is some of `all`, which outlives this. Throws InputError if there are too few.
  Shots(const EvalEntry& entry, const corpus::Task& task, int64_t count, Examples all,
        Examples scored);
  Shots(const Shots&) = delete;
  Shots& operator=(const Shots&) = delete;

  const Path& source() const { return source_; }
  Examples candidates() const { return candidates_; }

  std::vector<const corpus::Example*> before(const corpus::Example& example, uint64_t key) const;

 private:
  int64_t available_for(const corpus::Example& example) const;

  int64_t count_;
  bool takes_first_;
  Path source_;
  std::vector<corpus::Example> apart_;  // unless they come from the scored set
  Examples candidates_;
  std::map<std::string, std::vector<const corpus::Example*>> groups_;
  std::map<std::string, corpus::ShotPool> pools_;  // of the same groups
};

}  // namespace triax::eval
