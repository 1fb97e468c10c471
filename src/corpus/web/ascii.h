// ASCII classes and comparisons as HTML defines them, whatever the locale.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace triax::corpus {

constexpr bool is_html_space(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f';
}
constexpr bool is_ascii_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_ascii_letter(char c) { return static_cast<uint8_t>((c | 0x20) - 'a') < 26; }
constexpr bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii_alphanumeric(char c) { return is_ascii_letter(c) || is_ascii_digit(c); }
constexpr char fold_ascii(char c) { return is_ascii_upper(c) ? static_cast<char>(c + 32) : c; }

// In these two, `lower` has no capitals.
constexpr bool equals_folded(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, fold_ascii);
}

constexpr size_t find_folded(std::string_view text, std::string_view lower) {
  const auto found = std::ranges::search(text, lower, {}, fold_ascii);
  return found.empty() ? std::string_view::npos : found.begin() - text.begin();
}

// Calls `visit` with each word of a table written as one string, with single spaces between.
template <typename Visit>
constexpr void for_each_listed(std::string_view list, Visit visit) {
  while (!list.empty()) {
    const size_t end = std::min(list.find(' '), list.size());
    visit(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
}

constexpr uint32_t folded_hash(std::string_view word) {
  uint32_t hash = 0;
  for (const char c : word) hash = hash * 31 + (c | 0x20);
  return hash * 0x9e3779b1;
}

// A constant table from short ASCII words to values, quick to search and blind to case.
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

// From rows of a value and the words that have it.
template <typename Value, size_t rows>
WordTable<Value> table_of_words(const std::pair<Value, std::string_view> (&lists)[rows]) {
  WordTable<Value> table;
  for (const auto& row : lists) {
    for_each_listed(row.second, [&](std::string_view word) { table.add(word, row.first); });
  }
  return table;
}

}  // namespace triax::corpus
