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
  Range words;
};

class TaskIndex {
 public:
  // Reads the tasks' data. Throws InputError.
  explicit TaskIndex(const DecontaminateStage& stage, Words::Rules rules = Words::Rules::current);

  int64_t size() const { return std::ssize(ngrams_); }
  int64_t memory() const;
  std::string hash() const;
  const std::vector<std::string>& notes() const { return notes_; }

  // In the order of their starts. `words` is the calling thread's.
  std::vector<NgramHit> find(std::string_view text, Words& words) const;

  // Leaves out the hits of `common` n-grams, but only in a short run of overlapping hits. A long
  // one, or most of a task's string, is a leak however many documents have it.
  std::vector<NgramHit> without_stock_phrases(const std::vector<NgramHit>& hits,
                                              const std::vector<bool>& common) const;

  // The first example that has it.
  const TaskText& origin(int64_t ngram) const { return origins_[ngrams_[ngram].origin]; }

 private:
  struct Ngram {
    uint64_t hash;
    int32_t origin;
    int32_t leak_words;  // a run of hits that has it is no stock phrase from this length

    auto operator<=>(const Ngram&) const = default;
  };

  void add_task(const TaskData& entry, std::vector<uint64_t>& starts);
  bool add_text(std::string_view text, std::vector<uint64_t>& starts);
  void build_filter(const std::vector<uint64_t>& starts);
  bool may_have(uint64_t hash) const;

  int64_t longest_;
  int64_t shortest_;
  Words::Rules rules_;
  Words words_;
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
// widened to the end of a sentence, or else of a word, if one is near. Cuts that touch are merged.
std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin);

// What lies between the cuts and has more than `min_piece` characters, without outer whitespace.
std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece);

}  // namespace triax::corpus::curate
