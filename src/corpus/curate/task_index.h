// The n-grams of benchmark text: finding them in documents, and cutting them out with a margin.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/curate/recipe.h"
#include "corpus/curate/words.h"

namespace triax::corpus::curate {

struct TaskText {
  std::string task;
  std::string place;  // FILE:LINE
};

struct NgramHit {
  int64_t ngram;  // from 0 to the index's size
  Range bytes;
};

class TaskIndex {
 public:
  // Reads the tasks' data. Throws InputError.
  explicit TaskIndex(const DecontaminateStage& stage);

  int64_t size() const { return std::ssize(ngrams_); }
  int64_t memory() const;
  std::string hash() const;
  const std::vector<std::string>& notes() const { return notes_; }

  // In the order of their starts. `words` is the calling thread's.
  std::vector<NgramHit> find(std::string_view text, Words& words) const;

  // The first example that has it.
  const TaskText& origin(int64_t ngram) const { return origins_[ngrams_[ngram].origin]; }

 private:
  struct Ngram {
    uint64_t hash;
    int64_t origin;

    auto operator<=>(const Ngram&) const = default;
  };

  void add_task(const TaskData& entry, std::vector<uint64_t>& starts);
  void add_text(std::string_view text, std::vector<uint64_t>& starts);
  void build_filter(const std::vector<uint64_t>& starts);
  bool may_have(uint64_t hash) const;

  int64_t longest_;
  int64_t shortest_;
  Words words_{Words::Ideographs::in_runs};
  std::vector<Ngram> ngrams_;  // sorted
  std::vector<TaskText> origins_;
  std::vector<uint64_t> filter_;  // a Bloom filter of the n-grams, and of their first words
  std::vector<std::string> notes_;
};

struct Cut {
  Range bytes;
  std::vector<NgramHit> matches;  // overlapping hits merge and keep the first one's n-gram
};

// `hits` are in the order of their starts. A cut is a hit plus `margin` characters on both sides,
// widened to whole sentences. Cuts that touch are merged.
std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin);

// What lies between the cuts and has more than `min_piece` characters, without outer whitespace.
std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece);

}  // namespace triax::corpus::curate
