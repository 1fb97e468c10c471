#include "corpus/filters/ngram_repeats.h"

#include <algorithm>
#include <bit>

#include "base/display.h"
#include "base/hash.h"

namespace triax::corpus {
namespace {

// Gives the earlier place that `matches`, or else enters `place` and gives that.
template <typename Matches>
uint32_t find_or_enter(std::vector<uint32_t>& slots, uint64_t hash, uint32_t place,
                       Matches matches) {
  for (size_t slot = hash >> 32;; ++slot) {
    uint32_t& entry = slots[slot & (slots.size() - 1)];
    if (entry == 0) entry = place + 1;
    if (entry == place + 1 || matches(entry - 1)) return entry - 1;
  }
}

}  // namespace

NgramRepeats::NgramRepeats(const Segments& words)
    : characters_(1), slots_(std::bit_ceil(3 * words.size() + 1)) {
  for (const std::string_view word : words) {
    words_.push_back(find_or_enter(slots_, hash_bytes(word), words_.size(),
                                   [&](uint32_t other) { return words[other] == word; }));
    characters_.push_back(characters_.back() + count_characters(word));
  }
}

uint32_t NgramRepeats::first_use(size_t first, size_t n) {
  const uint32_t* ngram = &words_[first];
  const uint64_t hash = hash_bytes({reinterpret_cast<const char*>(ngram), n * sizeof *ngram});
  return find_or_enter(slots_, hash, first, [&](uint32_t other) {
    return words_[other] == *ngram && std::equal(ngram, ngram + n, &words_[other]);
  });
}

int64_t NgramRepeats::commonest(size_t n) {
  if (words_.size() < n) return 0;
  std::ranges::fill(slots_, 0);
  std::vector<uint32_t> uses(words_.size() - n + 1);
  for (size_t first = 0; first < uses.size(); ++first) ++uses[first_use(first, n)];
  const size_t best = std::ranges::max_element(uses) - uses.begin();
  return static_cast<int64_t>(uses[best] * (characters_[best + n] - characters_[best] + n - 1));
}

int64_t NgramRepeats::repeated(size_t n) {
  std::ranges::fill(slots_, 0);
  int64_t characters = 0;
  for (size_t first = 0; first + n <= words_.size(); ++first) {
    if (first_use(first, n) == first) continue;
    characters += characters_[first + n] - characters_[first];
    first += n - 1;
  }
  return characters;
}

}  // namespace triax::corpus
