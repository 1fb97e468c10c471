#include "corpus/curate/words.h"

#include <unicode/ubrk.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/utext.h>

#include <algorithm>
#include <array>

#include "base/error.h"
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

// What a character is to a word. A run of letters ends where their kind changes.
enum class LetterKind : uint8_t {
  unknown,
  separator,
  invisible,
  mark,
  spaced,     // of a script with spaces between its words
  katakana,   // a run is a word
  ideograph,  // a word by itself
  dictionary,
};

struct Letter {
  int32_t folded = 0;
  LetterKind kind = LetterKind::unknown;
  bool is_stable = true;  // under NFC
};

LetterKind kind_of_letter(int32_t code, Words::Rules rules) {
  const bool is_current = rules == Words::Rules::current;
  const uint32_t category = U_GET_GC_MASK(code);
  if (is_current && u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) != 0) {
    return LetterKind::invisible;
  }
  if (code != '_' && (category & (U_GC_L_MASK | U_GC_N_MASK | U_GC_M_MASK)) == 0) {
    return LetterKind::separator;
  }
  if (!is_current) return LetterKind::spaced;
  if ((category & U_GC_M_MASK) != 0) return LetterKind::mark;
  if (u_getIntPropertyValue(code, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT) {
    return LetterKind::dictionary;
  }
  if (u_getIntPropertyValue(code, UCHAR_WORD_BREAK) == U_WB_KATAKANA) return LetterKind::katakana;
  for (const UScriptCode script : {USCRIPT_HAN, USCRIPT_HIRAGANA, USCRIPT_BOPOMOFO, USCRIPT_YI}) {
    if (u_getIntPropertyValue(code, UCHAR_SCRIPT) == script) return LetterKind::ideograph;
  }
  return LetterKind::spaced;
}

Letter look_up_letter(int32_t code, Words::Rules rules) {
  const LetterKind kind = kind_of_letter(code, rules);
  return {u_foldCase(code, U_FOLD_CASE_DEFAULT), kind,
          rules != Words::Rules::current || is_stable_under_nfc(code)};
}

// ICU is asked once for each character of the first plane that a thread meets.
Letter letter_of(int32_t code, Words::Rules rules = Words::Rules::current) {
  if (code > 0xffff || rules != Words::Rules::current) return look_up_letter(code, rules);
  thread_local std::vector<Letter> letters;
  if (code >= std::ssize(letters)) letters.resize(code + 1);
  if (letters[code].kind == LetterKind::unknown) letters[code] = look_up_letter(code, rules);
  return letters[code];
}

void check_word_breaking(UErrorCode status) {
  if (U_FAILURE(status)) throw Error("cannot divide text into words: {}", u_errorName(status));
}

// The calling thread's, set to `text`. Its boundaries are offsets in bytes.
UBreakIterator* word_breaks_of(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const icu::LocalUBreakIteratorPointer breaks(
      ubrk_open(UBRK_WORD, "", nullptr, 0, &status));
  UText view = UTEXT_INITIALIZER;
  utext_openUTF8(&view, text.data(), static_cast<int64_t>(text.size()), &status);
  check_word_breaking(status);
  ubrk_setUText(breaks.getAlias(), &view, &status);
  utext_close(&view);
  check_word_breaking(status);
  return breaks.getAlias();
}

template <typename Take>
void for_each_shingle(std::string_view text, int64_t ngram, Words& words, const Take& take) {
  words.split(text);
  if (std::string storage; words.size() == 0) return take(hash_bytes(to_nfc(text, storage)));
  const int64_t count = std::min(ngram, words.size());
  for (int64_t first = 0; first + count <= words.size(); ++first) take(words.hash(first, count));
}

}  // namespace

void Words::add(uint64_t word_hash, size_t begin, size_t end) {
  if (begin == end) return;
  const uint64_t prefix = words_.back().prefix * polynomial_base + mix64(word_hash);
  words_.push_back({prefix, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
}

// Each character is normalised with its marks, so that its place in the text stays known.
void Words::spell(std::string_view text, size_t begin, size_t end) {
  spelling_.clear();
  places_.clear();
  std::string cluster;
  std::string storage;
  const auto end_cluster = [&](size_t place) {
    spelling_ += to_nfc(cluster, storage);
    places_.resize(spelling_.size(), begin);
    cluster.clear();
    begin = place;
  };
  for (size_t place = begin; place < end;) {
    const Character next = first_character(text.substr(place));
    const Letter letter = letter_of(next.code);
    if (letter.kind != LetterKind::invisible) {
      if (letter.is_stable) end_cluster(place);
      cluster += text.substr(place, next.bytes);
    }
    place += next.bytes;
  }
  end_cluster(end);
  places_.push_back(end);
}

void Words::add_spelled(size_t first, size_t end) {
  uint64_t hash = no_letters;
  for (size_t place = first; place < end;) {
    const Character next = first_character(std::string_view(spelling_).substr(place));
    hash = with_letter(hash, letter_of(next.code).folded);
    place += next.bytes;
  }
  add(hash, places_[first], places_[end]);
}

void Words::add_dictionary_words() {
  UBreakIterator* breaks = word_breaks_of(spelling_);
  for (int32_t first = 0, end = 0; (end = ubrk_next(breaks)) != UBRK_DONE; first = end) {
    add_spelled(first, end);
  }
}

// Adds the words of the run that starts with the letter at `begin`, and gives its end.
size_t Words::add_run(std::string_view text, size_t begin) {
  LetterKind kind = LetterKind::unknown;
  uint64_t hash = no_letters;
  bool is_stable = true;
  size_t end = begin;
  while (end < text.size()) {
    const Character next = first_character(text.substr(end));
    const Letter letter = letter_of(next.code, rules_);
    if (end == begin) {
      kind = letter.kind;
    } else if (letter.kind != LetterKind::mark && letter.kind != LetterKind::invisible &&
               (letter.kind != kind || kind == LetterKind::ideograph)) {
      break;
    }
    if (letter.kind != LetterKind::invisible) hash = with_letter(hash, letter.folded);
    is_stable = is_stable && letter.is_stable;
    end += next.bytes;
  }
  if (kind == LetterKind::dictionary) {
    spell(text, begin, end);
    add_dictionary_words();
  } else if (is_stable) {
    add(hash, begin, end);
  } else {
    spell(text, begin, end);
    add_spelled(0, spelling_.size());
  }
  return end;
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
    const LetterKind kind = byte < 0x80 ? LetterKind::separator : letter_of(next.code, rules_).kind;
    if (kind >= LetterKind::spaced || (kind != LetterKind::separator && begin < place)) {
      place = add_run(text, begin);
    } else {
      add(hash, begin, place);
      place += next.bytes;
    }
    hash = no_letters;
    begin = place;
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
