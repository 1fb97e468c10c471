// Scores main_text against the labelled main text of real pages.
#include <fmt/format.h>
#include <unicode/unistr.h>
#include <zlib.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/line_log.h"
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

// The sites that scripts/train_extractor.py keeps from the model.
bool is_held_out(const std::string& url) {
  const size_t start = url.find("//") + 2;
  std::string name = url.substr(start, url.find('/', start) - start);
  name.resize(name.rfind('.'));
  const size_t dot = name.rfind('.');
  if (dot != std::string::npos && name.size() - dot <= 4) name.resize(dot);
  name.erase(0, name.rfind('.') + 1);
  return crc32(0, reinterpret_cast<const Bytef*>(name.data()), name.size()) % 6 == 0;
}

TEST(ExtractionScore, OnNewsAndBlogs) {
  const Path folder = testing::shared_path("web/article-extraction");
  SKIP_WITHOUT(folder);
  const auto truth = nlohmann::json::parse(read_file(folder / "ground-truth.json"));
  ExtractionScore all;
  for (const auto& [id, article] : truth.items()) {
    const std::string html = unpacked_page(folder / "html" / (id + ".html.gz"));
    const ShingleCounts found = shingle_counts(main_text(to_utf8(html, "", true)));
    const ShingleCounts wanted = shingle_counts(article["articleBody"].get<std::string>());
    const double precision = share_found(found, wanted);
    const double recall = share_found(wanted, found);
    if (is_held_out(article["url"])) all.add(precision, recall);
  }
  all.print("held out");
  EXPECT_GE(all.f1(), 0.965);
}

ShingleCounts word_counts(const std::string& text) {
  std::string lowered;
  icu::UnicodeString::fromUTF8(text).toLower().toUTF8String(lowered);
  ShingleCounts counts;
  for (const std::string& word : scored_words(lowered)) ++counts[word];
  return counts;
}

TEST(ExtractionScore, OnPagesOfAllTypes) {
  const Path folder = testing::shared_path("web/wcxb");
  SKIP_WITHOUT(folder);
  double total = 0;
  int pages = 0;
  const std::string truth = unpacked_page(folder / "ground-truth.jsonl.gz");
  for (const std::string_view line : finished_lines(truth)) {
    const auto page = nlohmann::json::parse(line);
    if (!is_held_out(page["url"])) continue;
    const std::string html =
        unpacked_page(folder / "html" / (page["id"].get<std::string>() + ".html.gz"));
    const ShingleCounts found = word_counts(main_text(to_utf8(html, "", true)));
    const ShingleCounts wanted =
        word_counts(page["main_content"].is_null() ? "" : page["main_content"]);
    const double precision = share_found(found, wanted);
    const double recall = share_found(wanted, found);
    total += precision > 0 ? 2 * precision * recall / (precision + recall) : 0;
    ++pages;
  }
  fmt::print("held out: {} pages, F1 {:.4f}\n", pages, total / pages);
  EXPECT_GE(total / pages, 0.875);  // the rules alone get 0.858
}

}  // namespace
}  // namespace triax
