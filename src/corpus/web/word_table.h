// A constant table from short ASCII words to values, quick to search and blind to case.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "corpus/web/ascii.h"

namespace triax::corpus {

constexpr uint32_t folded_hash(std::string_view word) {
  uint32_t hash = 0;
  for (const char c : word) hash = hash * 31 + (c | 0x20);
  return hash * 0x9e3779b1;
}

template <typename Value>
class WordTable {
 public:
  // `word` has no capitals. At most a few hundred fit.
  void add(std::string_view word, Value value) { slots_[slot_of(word)] = {word, value}; }

  // Value{} if the word is missing.
  const Value& operator[](std::string_view word) const { return slots_[slot_of(word)].value; }

 private:
  static constexpr int slot_bits = 10;

  struct Slot {
    std::string_view word;
    Value value{};
  };

  size_t slot_of(std::string_view word) const {
    size_t slot = folded_hash(word) >> (32 - slot_bits);
    while (!slots_[slot].word.empty() && !equals_folded(word, slots_[slot].word)) {
      slot = (slot + 1) % slots_.size();
    }
    return slot;
  }

  std::array<Slot, size_t{1} << slot_bits> slots_{};
};

}  // namespace triax::corpus
