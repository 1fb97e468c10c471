// Counts the kinds of words and characters in a line of a web page.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>

#include "corpus/web/lines.h"

namespace triax::corpus {

struct LineWords {
  static constexpr size_t groups = 11;

  uint32_t words = 0;
  uint32_t capitalised = 0;
  uint32_t numbers = 0;
  uint32_t commas = 0;
  uint32_t topical = 0;                 // letters in words of the page's title and description
  std::array<uint32_t, groups> cued{};  // English words that hint at a kind of boilerplate
  uint64_t hash = 0;                    // of the text
};

class WordCounter {
 public:
  explicit WordCounter(const Page& page);

  LineWords count(const Line& line) const;

 private:
  const Page& page_;
  std::bitset<4096> topic_;  // by the words' hashes
};

}  // namespace triax::corpus
