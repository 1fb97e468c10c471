// A text as its words, which are runs of letters, digits, marks and underscores in any case.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"

namespace triax::corpus::curate {

class Words {
 public:
  // Chinese and Japanese have no spaces, so a run is a whole clause unless it is split.
  enum class Ideographs : uint8_t { in_runs, each_a_word };

  static constexpr int64_t longest_run = 64;

  explicit Words(Ideographs ideographs) : ideographs_(ideographs) {}

  // The text must be valid UTF-8 and under 4 GiB.
  void split(std::string_view text);

  int64_t size() const { return size_; }

  // Hashes `count` words from `first`, at most longest_run, whatever their place in the text.
  uint64_t hash(int64_t first, int64_t count) const;

  // Where those words are in the text.
  Range bytes(int64_t first, int64_t count) const {
    return {words_[first + 1].begin, words_[first + count].end};
  }

 private:
  struct Word {
    uint64_t prefix;  // a polynomial of the hashes of all words up to this one
    uint32_t begin;
    uint32_t end;
  };

  void add(uint64_t word_hash, size_t begin, size_t end);

  Ideographs ideographs_;
  std::vector<Word> words_;  // entry 0 is a sentinel
  int64_t size_ = 0;
};

// The distinct hashes of a text's word n-grams, sorted. A shorter text is one n-gram, and a text
// without words is hashed whole.
std::vector<uint64_t> shingle_set(std::string_view text, int64_t ngram, Words& words);

// The same hashes, in the text's order and with repeats, cut to 32 bits.
void list_shingles(std::string_view text, int64_t ngram, Words& words,
                   std::vector<uint32_t>& shingles);

}  // namespace triax::corpus::curate
