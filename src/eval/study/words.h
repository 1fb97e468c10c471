// Cuts text into words, and undoes regular English endings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace triax::eval {

using WordSet = std::unordered_set<std::string>;

enum class PartOfSpeech : uint8_t { noun, verb, adjective, adverb };

struct Word {
  std::string text;  // folded, without a possessive 's
  size_t begin = 0;  // its first byte in the whole text
};

// In lower case, with ' for a curly apostrophe. The text is UTF-8.
std::string fold_word(std::string_view text);

// Runs of letters, which may have hyphens and apostrophes inside. Runs with a digit are left out.
std::vector<Word> split_words(std::string_view text);

// What `word` would be a regular inflection of: "hated" gives the verbs "hate" and "hat".
std::vector<std::string> regular_bases(std::string_view word, PartOfSpeech part);

}  // namespace triax::eval
