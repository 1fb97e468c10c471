// Words, sentences and lines as datatrove's filters count them, since the published thresholds were
// tuned on those counts. Words follow the rules of spaCy's English tokenizer, so punctuation marks
// and the "n't" of "don't" are words. All results are views of the text, which is valid UTF-8.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace triax::corpus {

using Segments = std::vector<std::string_view>;

Segments split_at_spaces(std::string_view text);
Segments split_words(std::string_view text);
Segments split_sentences(std::string_view text);

// As Python's splitlines, which also ends a line at a form feed and at Unicode's separators.
Segments split_lines(std::string_view text);

// At each run of `least` or more line feeds. A run at either end gives an empty piece.
Segments split_at_line_feeds(std::string_view text, size_t least);

bool has_letter(std::string_view word);
bool is_all_punctuation(std::string_view word);
bool ends_with_sentence_stop(std::string_view text);  // of any script

// The segments that equal an earlier one.
struct Repeats {
  int64_t count = 0;
  int64_t characters = 0;
};

Repeats find_repeats(const Segments& segments);

}  // namespace triax::corpus
