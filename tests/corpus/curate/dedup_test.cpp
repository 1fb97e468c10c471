// De-duplication by the command, against exact Jaccard similarity over all pairs.
#include <fmt/core.h>

#include <cctype>
#include <set>

#include "base/random.h"
#include "curation.h"

namespace triax::testing {
namespace {

using ::testing::ElementsAre;

// The tests' own words, for text whose letters are ASCII.
Texts ascii_words(const std::string& text) {
  Texts words(1);
  for (const unsigned char letter : text) {
    if (letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_')) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

using PairSimilarities = std::map<std::pair<int64_t, int64_t>, double>;

// Of every pair that shares a word 5-gram.
PairSimilarities all_pairs(const Texts& texts) {
  std::unordered_map<std::string, std::vector<int64_t>> holders;
  std::vector<int64_t> sizes(texts.size());
  PairSimilarities pairs;
  for (int64_t number = 0; number < std::ssize(texts); ++number) {
    const Texts words = ascii_words(texts[number]);
    const size_t length = std::min<size_t>(5, words.size());
    for (size_t first = 0; first + length <= words.size(); ++first) {
      std::string ngram;
      for (size_t i = 0; i < length; ++i) ngram.append(words[first + i]) += ' ';
      std::vector<int64_t>& earlier = holders[ngram];
      if (!earlier.empty() && earlier.back() == number) continue;
      for (const int64_t other : earlier) ++pairs[{other, number}];
      earlier.push_back(number);
      ++sizes[number];
    }
  }
  for (auto& [pair, shared] : pairs) shared /= sizes[pair.first] + sizes[pair.second] - shared;
  return pairs;
}

struct Recall {
  int64_t pairs = 0;
  int64_t found = 0;
};

// Checks every removal, and gives how many pairs at or above 0.8 and 0.9 lost a document.
std::array<Recall, 2> dedup_and_check(const Texts& texts) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines(texts));
  curation.recipe("part_size = '200 KiB'\n[dedup]");
  curation.run();

  const PairSimilarities pairs = all_pairs(texts);
  const auto number = [](const Json& document) {
    return std::stol(document.at("id").get<std::string>().substr(sizeof "a.jsonl")) - 1;
  };
  std::map<int64_t, int64_t> keepers;
  for (const Json& kept : curation.documents()) keepers[number(kept)] = number(kept);
  for (const Json& line : curation.log("duplicates.log")) {
    const double similarity = pairs.at(std::minmax(number(line), number(line["matched"])));
    EXPECT_GE(similarity, 0.8);
    EXPECT_DOUBLE_EQ(line["similarity"], similarity);
    EXPECT_EQ(line["matched"], line["kept"]);
    EXPECT_LT(number(line["kept"]), number(line));
    EXPECT_EQ(keepers.at(number(line["kept"])), number(line["kept"]));
    EXPECT_TRUE(keepers.emplace(number(line), number(line["kept"])).second);
  }
  EXPECT_EQ(keepers.size(), texts.size());

  std::array<Recall, 2> recalls;
  for (const auto& [pair, similarity] : pairs) {
    for (const int high : {0, 1}) {
      if (similarity < (high != 0 ? 0.9 : 0.8)) continue;
      ++recalls[high].pairs;
      recalls[high].found +=
          keepers[pair.first] != pair.first || keepers[pair.second] != pair.second;
    }
  }
  fmt::print("found {} of {} pairs at 0.8 or more, and {} of {} at 0.9 or more\n", recalls[0].found,
             recalls[0].pairs, recalls[1].found, recalls[1].pairs);
  return recalls;
}

TEST(Dedup, FindsTheRealDuplicatesOfReuters) {
  const Path file = shared_path("text/reuters21578/reut2-000.sgm");
  SKIP_WITHOUT(file);
  const std::string sgml = read_file(file);
  Texts bodies;
  for (size_t begin = 0; (begin = sgml.find("<BODY>", begin)) != std::string::npos;) {
    begin += sizeof "<BODY>" - 1;
    bodies.push_back(sgml.substr(begin, sgml.find("</BODY>", begin) - begin));
  }
  ASSERT_EQ(bodies.size(), 925);
  for (const Recall& recall : dedup_and_check(bodies)) {
    EXPECT_GE(recall.pairs, 20);
    EXPECT_GE(recall.found, 0.98 * recall.pairs);
  }
}

// Replaces, drops or adds a word at that share of the places.
std::string with_edits(const std::string& text, double share, uint64_t key) {
  std::string edited;
  for (int64_t place = 0; const std::string& word : ascii_words(text)) {
    const double draw = 3 * random_uniform(key, ++place) / share;
    if (draw >= 2) edited += word + " ";
    if (draw >= 1 && draw < 3) edited += fmt::format("new{} ", place);
  }
  return edited;
}

TEST(Dedup, FindsPlantedEditsOfOpenWebText) {
  const Path file = shared_path("text/openwebtext/openwebtext-1000.jsonl");
  SKIP_WITHOUT(file);
  Texts texts;
  for (const Json& record : parse_lines(read_file(file))) {
    texts.push_back(record["text"]);
    std::erase_if(texts.back(), [](unsigned char letter) { return letter >= 0x80; });
  }
  for (size_t i = 0; i < 1000; ++i) texts.push_back(with_edits(texts[i], 0.002 * (1 + i % 20), i));
  for (const Recall& recall : dedup_and_check(texts)) {
    EXPECT_GE(recall.pairs, 200);
    EXPECT_GE(recall.found, 0.98 * recall.pairs);
  }
}

TEST(Dedup, ASharedHeaderMergesNothingAndHidesNothing) {
  Texts texts;
  for (int i = 0; i < 1000; ++i)
    texts.push_back(made_up_text(0, 300) + " " + made_up_text(i + 1, 60));
  for (int i = 0; i < 100; ++i) texts.push_back(texts[9 * i] + " and two more");
  const Curation curation;
  curation.write("web/a.jsonl", json_lines(texts));
  curation.recipe("[dedup]");
  curation.run();
  texts.resize(1000);
  EXPECT_EQ(curation.texts(), texts);
}

TEST(Dedup, ShortTextsAreToldApart) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"red", "blue", "red", "?!", "...", "Blue."}));
  curation.recipe("[dedup]");
  curation.run();
  EXPECT_THAT(curation.texts(), ElementsAre("red", "blue", "?!", "..."));
  EXPECT_EQ(curation.account("dedup")["reasons"],
            Json({{"exact_duplicate", 1}, {"near_duplicate", 1}}));
  curation.run({"--overwrite", "--set=dedup.fuzzy=false"});
  EXPECT_THAT(curation.texts(), ElementsAre("red", "blue", "?!", "...", "Blue."));
}

TEST(Dedup, KeepsOneOfFiveCopiesFromTheBestSource) {
  const std::string text = made_up_text(1, 200);
  const Curation curation;
  curation.write("a.jsonl", json_lines({text, text + " more"}));
  curation.write("b.jsonl", json_lines({text, "other"}));
  curation.write("z.jsonl", json_lines({"first", text + " end", text}));
  curation.write("recipe.toml", R"(output = "corpus"
    sources = [{ name = "exempt", paths = "a.jsonl" }, { name = "books", paths = "z.jsonl" },
               { name = "web", paths = ["a.jsonl", "b.jsonl"] }]
    [dedup]
    apply_to = ["books", "web"])");
  curation.run();
  EXPECT_THAT(curation.ids("exempt"), ElementsAre("a.jsonl:1", "a.jsonl:2"));
  EXPECT_THAT(curation.ids("books"), ElementsAre("z.jsonl:1", "z.jsonl:2"));
  EXPECT_THAT(curation.ids("web"), ElementsAre("b.jsonl:2"));
  const Json copy = curation.log("duplicates.log").at(1);
  EXPECT_EQ(copy["matched"]["id"], "z.jsonl:2");
  EXPECT_EQ(copy["reason"], "near_duplicate");
  EXPECT_DOUBLE_EQ(copy["similarity"], 196.0 / 197);

  curation.run({"--overwrite", "--set=dedup.whole_components=true"});
  const std::vector<Json> log = curation.log("duplicates.log");
  ASSERT_EQ(log.size(), 4);
  EXPECT_EQ(log[1], Json::parse(R"({"source": "web", "id": "a.jsonl:1", "similarity": 1,
      "reason": "exact_duplicate", "matched": {"source": "books", "id": "z.jsonl:3"},
      "kept": {"source": "books", "id": "z.jsonl:2"}})"));
}

// Two windows match if they are at most 11 words apart.
std::string window(int first) {
  std::string text;
  for (int word = first; word < first + 104; ++word) text += fmt::format("w{} ", word);
  return text;
}

TEST(Dedup, DropsOnlyWhatMatchesAKeptDocument) {
  Texts texts;
  for (int i = 0; i < 22; ++i) texts.push_back(window(7 * i));
  texts.push_back(texts[3]);
  const Curation curation;
  curation.write("web/a.jsonl", json_lines(texts));
  curation.recipe("[dedup]");
  curation.run();
  Texts even;
  for (int i = 0; i < 22; i += 2) even.push_back(texts[i]);
  EXPECT_EQ(curation.texts(), even);
  dedup_and_check(texts);
  EXPECT_THAT(curation.try_run({"--set=dedup.whole_components=true"}).err,
              HasSubstr("differs from this one in dedup.whole_components"));
  curation.run({"--overwrite", "--set=dedup.whole_components=true"});
  EXPECT_EQ(curation.texts().size(), 1);
}

TEST(Dedup, ComparesInNfcAndChangesNoText) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"un cafe\u0301", "un café", "un ca\u00adfé"}));
  curation.recipe("[dedup]");
  curation.run();
  EXPECT_THAT(curation.texts(), ElementsAre("un cafe\u0301"));
  curation.run({"--overwrite", "--set=dedup.fuzzy=false"});
  EXPECT_THAT(curation.texts(), ElementsAre("un cafe\u0301", "un ca\u00adfé"));
}

TEST(Dedup, WholeComponentsJoinAChainThroughALaterDocument) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({window(0), window(14), window(7)}));
  curation.recipe("[dedup]\nwhole_components = true");
  curation.run();
  EXPECT_THAT(curation.ids(), ElementsAre("a.jsonl:1"));
  const Json line = curation.log("duplicates.log").at(0);
  EXPECT_EQ(line["matched"]["id"], "a.jsonl:3");
  EXPECT_DOUBLE_EQ(line["similarity"], 93.0 / 107);
}

TEST(Dedup, ThePapersSingleWordsIgnoreOrder) {
  const Curation curation;
  const std::string a = made_up_text(1, 5), b = made_up_text(2, 5);
  curation.write("web/a.jsonl", json_lines({a + " " + b, b + " " + a}));
  curation.recipe("[dedup]");
  curation.run();
  EXPECT_EQ(curation.texts().size(), 2);
  curation.recipe("[dedup]\nngram = 1\nbands = 20\nrows = 13");
  curation.run({"--overwrite"});
  EXPECT_EQ(curation.texts().size(), 1);
}

// More documents than one block of keys holds, and more copies than a bucket has leaders.
TEST(Dedup, ThousandsOfNearCopiesLeaveOne) {
  Texts texts;
  for (int i = 0; i < 5000; ++i)
    texts.push_back(made_up_text(i % 2, 60) + fmt::format(" x{}", i / 4));
  const Curation curation;
  curation.write("web/a.jsonl", json_lines(texts));
  curation.recipe("[dedup]");
  curation.run();
  EXPECT_THAT(curation.texts(), ElementsAre(texts[0], texts[1]));
  EXPECT_EQ(curation.account("dedup")["reasons"]["exact_duplicate"], 2);
  curation.run({"--overwrite", "--set=dedup.whole_components=true"});
  EXPECT_THAT(curation.texts(), ElementsAre(texts[0], texts[1]));
  EXPECT_EQ(curation.account("dedup")["reasons"]["exact_duplicate"], 2500);
}

}  // namespace
}  // namespace triax::testing
