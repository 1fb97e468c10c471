#include "eval/study/parts_of_speech.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "corpus/records/text_stream.h"
#include "eval/study/word_files.h"

namespace triax::eval {
namespace {

// By PartOfSpeech: the names in WordNet's files, and the forms among which a word's uses are
// shared.
constexpr std::array<std::string_view, 4> wordnet_names = {"noun", "verb", "adj", "adv"};
constexpr std::array<double, 4> forms_of_a_word = {2, 4, 3, 3};

// Calls `take` with the fields of each line. It gives false for a line that it cannot read.
template <typename Take>
void read_wordnet_file(const Path& file, Take take) {
  const std::string text = corpus::read_whole_text(file);
  int64_t number = 0;
  for (const std::string_view line : split_at(text, '\n')) {
    ++number;
    if (line.empty() || line.starts_with(' ')) continue;  // the licence is indented
    if (take(split_at_spaces(line))) continue;
    throw InputError("{}:{}: this line is not in WordNet 3's format; install WordNet again",
                     file.string(), number);
  }
}

}  // namespace

Path usual_wordnet_folder() {
  const char* named = std::getenv("WNSEARCHDIR");
  return named != nullptr && *named != '\0' ? named : "/usr/share/wordnet";
}

std::optional<Path> find_wordnet(const Path& folder) {
  for (const Path& candidate : {folder, folder / "dict"}) {
    std::error_code unreadable;
    if (std::filesystem::exists(candidate / "index.adj", unreadable)) return candidate;
  }
  return std::nullopt;
}

PartsOfSpeech PartsOfSpeech::from_wordnet(const Path& folder) {
  using Fields = std::vector<std::string_view>;
  PartsOfSpeech wordnet;
  wordnet.inflects_ = true;
  for (size_t index = 0; index < wordnet_names.size(); ++index) {
    Part& part = wordnet.parts_[index];
    const std::string name(wordnet_names[index]);
    // Each sense counts as one use, which decides for words that the tagged texts lack.
    read_wordnet_file(folder / ("index." + name), [&](const Fields& fields) {
      const std::optional<double> senses = fields.size() > 2 ? to_number(fields[2]) : std::nullopt;
      if (senses) part.uses.emplace(fields[0], *senses);
      return senses.has_value();
    });
    read_wordnet_file(folder / (name + ".exc"), [&](const Fields& fields) {
      for (size_t i = 1; i < fields.size(); ++i) part.irregular_bases.emplace(fields[0], fields[i]);
      return fields.size() > 1;
    });
  }
  wordnet.add_tagged_uses(folder / "cntlist.rev");
  return wordnet;
}

// A line is "WORD%TYPE:... SENSE COUNT". Types 1 to 4 are the parts, and 5 is adjectives too.
void PartsOfSpeech::add_tagged_uses(const Path& file) {
  read_wordnet_file(file, [&](const std::vector<std::string_view>& fields) {
    if (fields.size() != 3) return false;
    const std::vector<std::string_view> key = split_at(fields[0], '%');
    const std::optional<double> count = to_number(fields[2]);
    if (!count || key.size() != 2 || key[1] < "1" || key[1] >= "6") return false;
    const char type = key[1][0] == '5' ? '3' : key[1][0];
    auto& uses = parts_[type - '1'].uses;
    if (const auto found = uses.find(std::string(key[0])); found != uses.end()) {
      found->second += *count;
    }
    return true;
  });
}

PartsOfSpeech PartsOfSpeech::from_adjectives(const std::vector<std::string>& adjectives) {
  PartsOfSpeech list;
  auto& uses = list.parts_[static_cast<size_t>(PartOfSpeech::adjective)].uses;
  for (const std::string& adjective : adjectives) uses.emplace(fold_word(adjective), 1);
  return list;
}

double PartsOfSpeech::uses_as(const std::string& word, PartOfSpeech part) const {
  const auto& uses = parts_[static_cast<size_t>(part)].uses;
  const auto found = uses.find(word);
  return found == uses.end() ? 0 : found->second;
}

double PartsOfSpeech::inflected_uses_as(const std::string& word, PartOfSpeech part) const {
  if (!inflects_) return 0;
  const auto index = static_cast<size_t>(part);
  const auto [begin, end] = parts_[index].irregular_bases.equal_range(word);
  std::vector<std::string> bases;
  for (auto irregular = begin; irregular != end; ++irregular) bases.push_back(irregular->second);
  if (bases.empty()) bases = regular_bases(word, part);
  double uses = 0;
  for (const std::string& base : bases) {
    if (base != word) uses = std::max(uses, uses_as(base, part));
  }
  return uses / forms_of_a_word[index];
}

bool PartsOfSpeech::is_adjective(const std::string& word, std::string_view previous) const {
  const double adjective = uses_as(word, PartOfSpeech::adjective);
  double others = uses_as(word, PartOfSpeech::adverb);
  if (previous != "very") {
    for (const PartOfSpeech part : {PartOfSpeech::noun, PartOfSpeech::verb}) {
      others += uses_as(word, part) + inflected_uses_as(word, part);
    }
  }
  if (adjective > 0) return adjective >= others;
  // "nicer" is a comparative, but "owner" is not.
  const auto lists_word = [&](const Part& part) { return part.uses.contains(word); };
  return std::ranges::none_of(parts_, lists_word) &&
         inflected_uses_as(word, PartOfSpeech::adjective) > others;
}

}  // namespace triax::eval
