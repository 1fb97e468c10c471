#include "eval/study/words.h"

#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>

#include "base/unicode.h"

namespace triax::eval {
namespace {

constexpr char16_t curly_apostrophe = u'\u2019';

struct RegularEnding {
  PartOfSpeech part;
  std::string_view inflected;
  std::string_view base;
};

constexpr auto regular_endings = std::to_array<RegularEnding>({
    {PartOfSpeech::noun, "s", ""},
    {PartOfSpeech::noun, "es", ""},
    {PartOfSpeech::noun, "ies", "y"},
    {PartOfSpeech::noun, "men", "man"},
    {PartOfSpeech::verb, "s", ""},
    {PartOfSpeech::verb, "es", ""},
    {PartOfSpeech::verb, "ies", "y"},
    {PartOfSpeech::verb, "ed", "e"},
    {PartOfSpeech::verb, "ed", ""},
    {PartOfSpeech::verb, "ied", "y"},
    {PartOfSpeech::verb, "ing", "e"},
    {PartOfSpeech::verb, "ing", ""},
    {PartOfSpeech::adjective, "er", "e"},
    {PartOfSpeech::adjective, "er", ""},
    {PartOfSpeech::adjective, "ier", "y"},
    {PartOfSpeech::adjective, "est", "e"},
    {PartOfSpeech::adjective, "est", ""},
    {PartOfSpeech::adjective, "iest", "y"},
});

bool starts_with_word_character(std::string_view text) {
  if (text.empty()) return false;
  const int32_t code = first_character(text).code;
  return code >= 0 && (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK)) != 0;
}

// The bytes of the word that starts `text`, which may be none.
size_t word_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Character next = first_character(text.substr(length));
    const bool joiner = next.code == '-' || next.code == '\'' || next.code == curly_apostrophe;
    const size_t judged = joiner && length > 0 ? length + next.bytes : length;
    if (!starts_with_word_character(text.substr(judged))) break;
    length += next.bytes;
  }
  return length;
}

}  // namespace

std::string fold_word(std::string_view text) {
  std::string folded;
  icu::UnicodeString::fromUTF8(text)
      .foldCase()
      .findAndReplace(icu::UnicodeString(curly_apostrophe), icu::UnicodeString(u'\''))
      .toUTF8String(folded);
  return folded;
}

std::vector<Word> split_words(std::string_view text) {
  std::vector<Word> words;
  for (size_t begin = 0; begin < text.size();) {
    const size_t length = word_length(text.substr(begin));
    const std::string_view run = text.substr(begin, length);
    if (!run.empty() && run.find_first_of("0123456789") == std::string_view::npos) {
      std::string word = fold_word(run);
      if (word.ends_with("'s")) word.resize(word.size() - 2);
      words.push_back({std::move(word), begin});
    }
    begin += std::max<size_t>(length, 1);
  }
  return words;
}

std::vector<std::string> regular_bases(std::string_view word, PartOfSpeech part) {
  constexpr size_t shortest_stem = 2;
  std::vector<std::string> bases;
  for (const RegularEnding& ending : regular_endings) {
    if (ending.part != part || !word.ends_with(ending.inflected)) continue;
    const size_t stem = word.size() - ending.inflected.size();
    if (stem >= shortest_stem)
      bases.push_back(std::string(word.substr(0, stem)).append(ending.base));
  }
  return bases;
}

}  // namespace triax::eval
