#include "corpus/curate/words.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/random.h"
#include "base/unicode.h"

namespace triax::corpus::curate {
namespace {

constexpr uint64_t polynomial_base = 0x9e3779b97f4a7c15;

constexpr auto base_powers = [] {
  std::array<uint64_t, Words::longest_run + 1> powers = {1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * polynomial_base;
  return powers;
}();

// A word's ASCII character in lower case, or else 0.
constexpr auto ascii_letters = [] {
  std::array<uint8_t, 256> letters{};
  for (uint8_t letter = 'a'; letter <= 'z'; ++letter) {
    letters[letter] = letters[letter - 'a' + 'A'] = letter;
  }
  for (uint8_t digit = '0'; digit <= '9'; ++digit) letters[digit] = digit;
  letters['_'] = '_';
  return letters;
}();

// FNV-1a over code points.
constexpr uint64_t no_letters = 0xcbf29ce484222325;
uint64_t with_letter(uint64_t hash, uint32_t code) { return (hash ^ code) * 0x100000001b3; }

bool is_word_character(int32_t code) {
  return (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_N_MASK | U_GC_M_MASK)) != 0;
}

bool is_ideograph_or_kana(int32_t code) {
  return (code >= 0x3040 && code < 0xa000) || (code >= 0x20000 && code < 0x40000);
}

template <typename Take>
void for_each_shingle(std::string_view text, int64_t ngram, Words& words, const Take& take) {
  words.split(text);
  if (words.size() == 0) return take(hash_bytes(text));
  const int64_t count = std::min(ngram, words.size());
  for (int64_t first = 0; first + count <= words.size(); ++first) take(words.hash(first, count));
}

}  // namespace

void Words::add(uint64_t word_hash, size_t begin, size_t end) {
  if (begin == end) return;
  const uint64_t prefix = words_.back().prefix * polynomial_base + mix64(word_hash);
  words_.push_back({prefix, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
}

void Words::split(std::string_view text) {
  words_.assign(1, {});
  words_.reserve(text.size() / 2 + 2);  // pages that are not reached cost nothing
  uint64_t hash = no_letters;
  size_t begin = 0;
  for (size_t place = 0; place < text.size();) {
    const auto byte = static_cast<uint8_t>(text[place]);
    if (const uint8_t letter = ascii_letters[byte]) {
      hash = with_letter(hash, letter);
      ++place;
      continue;
    }
    const Character next = byte < 0x80 ? Character{byte, 1} : first_character(text.substr(place));
    const bool is_letter = byte >= 0x80 && is_word_character(next.code);
    if (is_letter && (ideographs_ == Ideographs::in_runs || !is_ideograph_or_kana(next.code))) {
      hash = with_letter(hash, u_foldCase(next.code, U_FOLD_CASE_DEFAULT));
      place += next.bytes;
      continue;
    }
    add(hash, begin, place);
    if (is_letter) add(with_letter(no_letters, next.code), place, place + next.bytes);
    hash = no_letters;
    begin = place += next.bytes;
  }
  add(hash, begin, text.size());
  size_ = std::ssize(words_) - 1;
}

uint64_t Words::hash(int64_t first, int64_t count) const {
  return mix64(words_[first + count].prefix - words_[first].prefix * base_powers[count]);
}

std::vector<uint64_t> shingle_set(std::string_view text, int64_t ngram, Words& words) {
  std::vector<uint64_t> set;
  set.reserve(text.size() / 5);
  for_each_shingle(text, ngram, words, [&](uint64_t hash) { set.push_back(hash); });
  std::ranges::sort(set);
  set.erase(std::ranges::unique(set).begin(), set.end());
  return set;
}

void list_shingles(std::string_view text, int64_t ngram, Words& words,
                   std::vector<uint32_t>& shingles) {
  shingles.clear();
  for_each_shingle(text, ngram, words, [&](uint64_t hash) { shingles.push_back(hash >> 32); });
}

}  // namespace triax::corpus::curate
