// A text as its words, which are runs of letters, digits, marks and underscores, in NFC and in any
// case. Invisible characters are passed over. Of the scripts without spaces, each ideograph and
// hiragana is a word, and ICU's dictionaries divide Thai, Lao, Khmer and Burmese.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"

namespace triax::corpus::curate {

class Words {
 public:
  // Under those of format 1, any run of letters, digits and marks is one word, as it is spelled.
  enum class Rules : uint8_t { current, format_1 };

  static constexpr int64_t longest_run = 64;

  explicit Words(Rules rules = Rules::current) : rules_(rules) {}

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
  size_t add_run(std::string_view text, size_t begin);
  void spell(std::string_view text, size_t begin, size_t end);
  void add_spelled(size_t first, size_t end);
  void add_dictionary_words();

  Rules rules_;
  std::vector<Word> words_;  // entry 0 is a sentinel
  int64_t size_ = 0;

  std::string spelling_;          // of one run, in NFC and without invisible characters
  std::vector<uint32_t> places_;  // in the text, of each of its bytes and of its end
};

// The distinct hashes of a text's word n-grams, sorted. A shorter text is one n-gram, and a text
// without words is hashed whole.
std::vector<uint64_t> shingle_set(std::string_view text, int64_t ngram, Words& words);

// The same hashes, in the text's order and with repeats, cut to 32 bits.
void list_shingles(std::string_view text, int64_t ngram, Words& words,
                   std::vector<uint32_t>& shingles);

}  // namespace triax::corpus::curate
