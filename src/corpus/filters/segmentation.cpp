#include "corpus/filters/segmentation.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/filters/word_splitter.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

template <typename Predicate>
bool all_characters(std::string_view text, Predicate holds) {
  for (Character next; !text.empty(); text.remove_prefix(next.bytes)) {
    next = static_cast<uint8_t>(text[0]) < 0x80 ? Character{text[0], 1} : first_character(text);
    if (!holds(next.code)) return false;
  }
  return true;
}

bool is_sentence_stop(int32_t code) { return u_hasBinaryProperty(code, UCHAR_S_TERM) != 0; }

size_t space_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first == ' ') return 1;
  if (first < 0xc2) return first <= ' ' && is_python_space(first) ? 1 : 0;
  const Character character = first_character(text);
  return is_python_space(character.code) ? character.bytes : 0;
}

size_t line_end_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first >= ' ' && first != 0xc2 && first != 0xe2) return 0;
  for (const std::string_view end :
       {"\r\n", "\n", "\r", "\v", "\f", "\x1c", "\x1d", "\x1e", "\xc2\x85", "\u2028", "\u2029"}) {
    if (text.starts_with(end)) return end.size();
  }
  return 0;
}

// No separator is printable ASCII. Gives `take` each piece before one, and the last unless it is
// empty.
template <typename Separator, typename Take>
void split_by(std::string_view text, Separator separator_bytes, Take take) {
  for (size_t end = 0; end < text.size();) {
    const size_t bytes =
        static_cast<int8_t>(text[end]) > ' ' ? 0 : separator_bytes(text.substr(end));
    if (bytes == 0) {
      ++end;
      continue;
    }
    take(text.substr(0, end));
    text.remove_prefix(end + bytes);
    end = 0;
  }
  if (!text.empty()) take(text);
}

}  // namespace

Segments split_at_spaces(std::string_view text) {
  Segments pieces;
  split_by(text, space_bytes, [&](std::string_view piece) {
    if (!piece.empty()) pieces.push_back(piece);
  });
  return pieces;
}

Segments split_words(std::string_view text) {
  Segments words;
  words.reserve(text.size() / 4);
  split_by(text, space_bytes, [&](std::string_view piece) { append_words(piece, words); });
  return words;
}

// A sentence starts at the first word after a stop that is not a punctuation mark.
Segments split_sentences(std::string_view text) {
  Segments sentences;
  bool is_ended = true;
  for (const std::string_view word : split_words(text)) {
    const bool is_mark = !is_ascii_alphanumeric(word[0]) &&
                         all_characters(word, [](int32_t code) { return u_ispunct(code) != 0; });
    if (sentences.empty() || (is_ended && !is_mark)) {
      sentences.push_back(word);
      is_ended = false;
    }
    sentences.back() = {sentences.back().begin(), word.end()};
    is_ended |= is_mark && count_characters(word) == 1 && ends_with_sentence_stop(word);
  }
  return sentences;
}

Segments split_lines(std::string_view text) {
  Segments lines;
  split_by(text, line_end_bytes, [&](std::string_view line) { lines.push_back(line); });
  return lines;
}

Segments split_at_line_feeds(std::string_view text, size_t least) {
  const std::string separator(least, '\n');
  Segments pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.find_first_not_of('\n', end), text.size()));
  }
  pieces.push_back(text);
  return pieces;
}

bool has_letter(std::string_view word) {
  if (is_ascii_letter(word[0])) return true;
  return !all_characters(word,
                         [](int32_t code) { return class_of(code) != CharacterClass::letter; });
}

// Beyond ASCII, datatrove counts only some marks. The curly opening quotation mark is not one.
bool is_all_punctuation(std::string_view word) {
  constexpr std::u32string_view marks = U"«´»–—’“”„…∶━►、〈〉《》「」【】％（），１：；～";
  return all_characters(word, [&](int32_t code) {
    if (code < 0xa0) return code > 0x7f || !is_ascii_alphanumeric(static_cast<char>(code));
    return marks.find(code) != std::u32string_view::npos || is_sentence_stop(code);
  });
}

bool ends_with_sentence_stop(std::string_view text) {
  return !text.empty() && is_sentence_stop(last_character(text).code);
}

Repeats find_repeats(const Segments& segments) {
  Segments sorted = segments;
  std::ranges::sort(sorted);
  Repeats repeats;
  for (size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i] != sorted[i - 1]) continue;
    ++repeats.count;
    repeats.characters += count_characters(sorted[i]);
  }
  return repeats;
}

}  // namespace triax::corpus
