// How much of a text its repeated word n-grams make up, in characters.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/filters/segmentation.h"

namespace triax::corpus {

class NgramRepeats {
 public:
  explicit NgramRepeats(const Segments& words);

  // All uses of the commonest, with spaces between its words. Of several, the first counts.
  int64_t commonest(size_t n);

  // The n-grams that came before, without spaces. No word counts twice.
  int64_t repeated(size_t n);

 private:
  // Where the n-gram at `first` was met since the table was cleared, which may be at `first`.
  uint32_t first_use(size_t first, size_t n);

  std::vector<uint32_t> words_;       // each as the place of its first use
  std::vector<uint32_t> characters_;  // before each word, and in all
  std::vector<uint32_t> slots_;       // an open hash table of places, plus 1
};

}  // namespace triax::corpus
