// Tells adjectives from other words, by WordNet or by a list.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/files.h"
#include "eval/study/words.h"

namespace triax::eval {

// The folder that WNSEARCHDIR names, or else Debian's.
Path usual_wordnet_folder();

// `folder` or its dict/, whichever has WordNet's database.
std::optional<Path> find_wordnet(const Path& folder);

class PartsOfSpeech {
 public:
  static PartsOfSpeech from_wordnet(const Path& folder);
  static PartsOfSpeech from_adjectives(const std::vector<std::string>& adjectives);

  // Whether at least half of the word's uses are as an adjective. After "very", its uses as a noun
  // or a verb do not count. Both words are folded.
  bool is_adjective(const std::string& word, std::string_view previous) const;

 private:
  struct Part {
    std::unordered_map<std::string, double> uses;  // of each base form
    std::unordered_multimap<std::string, std::string> irregular_bases;
  };

  double uses_as(const std::string& word, PartOfSpeech part) const;
  double inflected_uses_as(const std::string& word, PartOfSpeech part) const;
  void add_tagged_uses(const Path& file);

  std::array<Part, 4> parts_;  // by PartOfSpeech
  bool inflects_ = false;
};

}  // namespace triax::eval
