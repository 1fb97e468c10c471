#include "corpus/web/line_words.h"

#include <algorithm>

#include "base/hash.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr size_t shortest_topical_word = 4;

constexpr std::pair<uint8_t, std::string_view> word_groups[LineWords::groups] = {
    {1, "subscribe newsletter inbox signup sign login register follow facebook twitter linkedin"},
    {2, "cookie cookies copyright reserved privacy terms affiliate commission disclaimer consent"},
    {3,
     "related recommended popular latest recent trending similar also next previous posts "
     "articles"},
    {4, "comment comments reply replies review reviews rating stars testimonials likes"},
    {5,
     "faq faqs frequently questions conclusion summary overview description features "
     "specifications"},
    {6, "author written posted published updated ago min writer editor photo image credit"},
    {7, "cart price shipping sale buy stock shop checkout order"},
    {8, "click contact call today started ready demo download learn read view share"},
    {9, "references sources contents categories tags resources"},
    {10, "we our us"},
    {11, "the of and to is that"},
};

// Gives `visit` each word and a hash of it in small letters, of 12 bits. Bytes beyond ASCII are
// letters.
template <typename Visit>
void for_each_word(std::string_view text, Visit visit) {
  static constexpr auto is_in_word = [] {
    std::array<bool, 256> table{};
    for (int c = 0; c < 256; ++c) table[c] = c > 127 || is_ascii_alphanumeric(static_cast<char>(c));
    return table;
  }();
  for (size_t end = 0; end < text.size(); ++end) {
    const size_t start = end;
    uint32_t hash = 0;
    for (; end < text.size() && is_in_word[static_cast<uint8_t>(text[end])]; ++end) {
      hash = hash * 31 + (static_cast<uint8_t>(text[end]) | 0x20);
    }
    if (end > start) visit(std::string_view(&text[start], end - start), hash * 0x9e3779b1 >> 20);
  }
}

std::bitset<4096> hashes_of_groups() {
  std::bitset<4096> hashes;
  for (const auto& group : word_groups)
    for_each_word(group.second, [&](std::string_view, size_t hash) { hashes.set(hash); });
  return hashes;
}

}  // namespace

WordCounter::WordCounter(const Page& page) : page_(page) {
  for (const std::string_view text : {page.metadata.title, page.metadata.description}) {
    for_each_word(text.substr(0, 500), [&](std::string_view, size_t hash) { topic_.set(hash); });
  }
}

LineWords WordCounter::count(const Line& line) const {
  static const auto groups = table_of_words(word_groups);
  static const auto may_be_cue = hashes_of_groups();
  LineWords counts;
  for (const Run& run : line.runs) {
    const std::string_view text = page_.text_of(run);
    counts.hash = counts.hash * 31 + hash_bytes(text);
    counts.commas += std::ranges::count(text, ',');
    for_each_word(text, [&](std::string_view word, size_t hash) {
      ++counts.words;
      counts.capitalised += is_ascii_upper(word[0]) ? 1 : 0;
      counts.numbers += is_ascii_digit(word[0]) ? 1 : 0;
      if (word.size() >= shortest_topical_word && topic_[hash]) counts.topical += word.size();
      if (const uint8_t group = may_be_cue[hash] ? groups[word] : 0) ++counts.cued[group - 1];
    });
  }
  return counts;
}

}  // namespace triax::corpus
