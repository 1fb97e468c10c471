// Scores main_text against the articles that people marked on real pages.
#include <fmt/format.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "base/unicode.h"
#include "corpus/records/byte_source.h"
#include "corpus/web/charset.h"
#include "corpus/web/main_text.h"
#include "support/support.h"

namespace triax {
namespace {

using namespace corpus;

using ShingleCounts = std::map<std::string, int>;

std::vector<std::string> scored_words(std::string_view text) {
  std::vector<std::string> words(1);
  while (!text.empty()) {
    const Character character = first_character(text);
    const CharacterClass kind = class_of(character.code);
    if (kind == CharacterClass::letter || kind == CharacterClass::number || text[0] == '_') {
      words.back() += text.substr(0, character.bytes);
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
    text.remove_prefix(character.bytes);
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

ShingleCounts shingle_counts(std::string_view text) {
  const std::vector<std::string> words = scored_words(text);
  ShingleCounts counts;
  for (size_t i = 0; i + 4 <= words.size(); ++i) {
    ++counts[fmt::format("{} {} {} {}", words[i], words[i + 1], words[i + 2], words[i + 3])];
  }
  return counts;
}

// The share of `these` that is among `those`; 0 if there are none.
double share_found(const ShingleCounts& these, const ShingleCounts& those) {
  double found = 0;
  double all = 0;
  for (const auto& [shingle, count] : these) {
    all += count;
    if (those.contains(shingle)) found += std::min(count, those.at(shingle));
  }
  return found / std::max(all, 1.0);
}

struct ExtractionScore {
  double precisions = 0;
  double recalls = 0;
  int pages = 0;

  void add(double precision, double recall) {
    precisions += precision;
    recalls += recall;
    ++pages;
  }

  double f1() const { return 2 * precisions * recalls / (precisions + recalls) / pages; }

  void print(std::string_view name) const {
    fmt::print("{}: {} pages, precision {:.3f}, recall {:.3f}, F1 {:.3f}\n", name, pages,
               precisions / pages, recalls / pages, f1());
  }
};

std::string unpacked_page(const Path& path) {
  ByteSource source(path);
  std::string bytes;
  for (std::string_view block; !(block = source.next_block()).empty();) bytes += block;
  return bytes;
}

TEST(ExtractionScore, OnNewsAndBlogs) {
  const Path folder = testing::shared_path("web/article-extraction");
  SKIP_WITHOUT(folder);
  const auto truth = nlohmann::json::parse(read_file(folder / "ground-truth.json"));
  ExtractionScore all;
  std::array<ExtractionScore, 2> halves;
  for (const auto& [id, article] : truth.items()) {
    const std::string html = unpacked_page(folder / "html" / (id + ".html.gz"));
    const ShingleCounts found = shingle_counts(main_text(to_utf8(html, "", true)));
    const ShingleCounts wanted = shingle_counts(article["articleBody"].get<std::string>());
    const double precision = share_found(found, wanted);
    const double recall = share_found(wanted, found);
    halves[all.pages % 2].add(precision, recall);
    all.add(precision, recall);
  }
  halves[0].print("tuning half");
  halves[1].print("held-out half");
  all.print("all");
  EXPECT_GE(halves[0].f1(), 0.96);
  EXPECT_GE(halves[1].f1(), 0.96);
}

}  // namespace
}  // namespace triax
