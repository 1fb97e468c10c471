// Reading, language, quality, cleaning and decontamination, by the command.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text_tools.h"
#include "curation.h"
#include "support/compressing.h"

namespace triax::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Not;

const std::string english =
    "The harbour was quiet that morning, and the boats lay still on the water.";
const std::string german =
    "Der Hafen war an diesem Morgen still, und die Boote lagen ruhig im Wasser.";

std::string crawled(const std::string& id, const std::string& headers, const std::string& body) {
  const std::string block = "HTTP/1.1 " + headers + "\r\n\r\n" + body;
  return fmt::format(
      "WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <{0}>\r\nWARC-Date: 2021\r\n"
      "WARC-Target-URI: http://example.org/{0}\r\nContent-Type: application/http\r\n"
      "Content-Length: {1}\r\n\r\n{2}\r\n\r\n",
      id, block.size(), block);
}

TEST(Reading, TakesEveryFormatAndKeepsIdsAndFields) {
  const Curation curation;
  curation.write("web/a.jsonl", R"({"id": 7, "text": "one", "meta": {"x": [1.5, null]}})"
                                "\n\n"
                                R"({"text": "two\n", "id": null, "url": "u"})"
                                "\n"
                                R"({"text": " "})");
  curation.write("web/b.html", "<meta charset=latin1><nav><a href=/>Home</a></nav><p>Caf\xe9</p>");
  curation.write("web/c.warc",
                 crawled("x", "200 OK\r\nContent-Type: text/html; charset=Shift_JIS",
                         "<p>\x93\xfa\x96\x7b</p>") +
                     crawled("y", "404 Not Found\r\nContent-Type: text/html", "<p>Gone</p>") +
                     crawled("z", "200 OK\r\nContent-Type: image/png", "PNG"));
  curation.write("web/sub/d.txt", "three\r\nfour");
  curation.write("web/sub/no-ending", "<!DOCTYPE html><p>five</p>");
  curation.write("web/picture.png", "");
  curation.recipe("");
  EXPECT_THAT(curation.run().err, HasSubstr("web: skipped files: 1 .png"));
  EXPECT_EQ(Json(curation.documents()), Json::parse(R"([
      {"id": 7, "text": "one", "meta": {"x": [1.5, null]}},
      {"id": "a.jsonl:3", "text": "two\n", "url": "u"},
      {"id": "b.html:1", "text": "Café"},
      {"id": "x", "text": "日本", "url": "http://example.org/x", "date": "2021"},
      {"id": "sub/d.txt:1", "text": "three\nfour"},
      {"id": "sub/no-ending:1", "text": "five"}])"));
  EXPECT_EQ(curation.account("read")["reasons"],
            Json({{"empty", 1}, {"http_status", 1}, {"not_text", 1}}));
}

TEST(Reading, TakesASourcesFieldAndSeparator) {
  const Curation curation;
  curation.write("a.json", R"([{"body": "one", "text": "title"}])");
  curation.write("b.txt", "two\n\nthree\n");
  curation.write("recipe.toml", R"(output = "corpus"
    compress = "zstd"
    sources = [{ name = "web", paths = ["a.json", "*.txt"], text_field = "body", separator = "" }])");
  curation.run();
  EXPECT_TRUE(exists(curation / "corpus/web/part-000000.jsonl.zst"));
  EXPECT_THAT(curation.texts(), ElementsAre("one", "two", "three"));
  EXPECT_THAT(curation.ids(), ElementsAre("a.json:1", "b.txt:1", "b.txt:3"));
  EXPECT_EQ(curation.documents()[0]["original_text"], "title");
}

TEST(Reading, ReportsCountsAndSkipsDamage) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one"}) + "{\"text\": \"\xff\"}\n" +
                                    R"({"text": "\ud800"})" + "\n" + json_lines({"two"}));
  const std::string page = "200 OK\r\nContent-Type: text/html";
  const std::string first = gzip_member(crawled("x", page, "<p>three</p>"));
  std::string second = gzip_member(crawled("y", page, "<p>lost</p>"));
  second[second.size() / 2] ^= 0x55;
  curation.write("web/b.warc.gz", first + second + gzip_member(crawled("z", page, "<p>four</p>")));
  const std::string cut = gzip_member(json_lines({"five", made_up_text(1, 1000)}));
  curation.write("web/c.jsonl.gz", cut.substr(0, cut.size() / 2));
  curation.write("web/d.txt", "fine\ncaf\xe9\n");
  curation.recipe("");

  const Outcome strict = curation.try_run({"--set=strict=true"});
  EXPECT_EQ(strict.status, 2);
  EXPECT_THAT(strict.err, HasSubstr("a.jsonl:2: the record is not valid UTF-8"));
  EXPECT_FALSE(exists(curation / "corpus/stats.json"));

  EXPECT_THAT(curation.run().err,
              AllOf(HasSubstr("a.jsonl:2: "), HasSubstr("a.jsonl:3: "),
                    HasSubstr(fmt::format("b.warc.gz: byte {}: ", first.size())),
                    HasSubstr("c.jsonl.gz:2: the gzip data is cut off"), HasSubstr("d.txt:2: ")));
  EXPECT_THAT(curation.texts(), ElementsAre("one", "two", "three", "four", "five"));
  EXPECT_EQ(curation.account("read")["reasons"], Json({{"damaged", 5}}));
  const std::vector<Json> log = curation.log("damage.log");
  ASSERT_EQ(log.size(), 5);
  EXPECT_EQ(log[4]["file"], (curation / "web/d.txt").string());
  EXPECT_EQ(log[4]["position"], "2");
}

TEST(Reading, RefusesASourceThatIsAllDamage) {
  const Curation curation;
  curation.write("web/a.jsonl", R"({"content": "one"})");
  curation.recipe("");
  const Outcome outcome = curation.try_run();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              HasSubstr(R"((it has "content"); name one with the source's text_field)"));
  curation.run({"--overwrite", "--set=sources=[{name='web', paths='web', text_field='content'}]"});
  EXPECT_THAT(curation.texts(), ElementsAre("one"));
}

TEST(Reading, TakesRealCrawls) {
  const Path folder = shared_path("web/warc");
  SKIP_WITHOUT(folder);
  const Curation curation;
  create_directory_symlink(folder, curation / "web");
  curation.recipe("strict = true\n[language]\nkeep = ['es']");
  curation.run();
  EXPECT_EQ(curation.account("read")["in"], 15 + 16 + 1 + 1);
  EXPECT_GE(curation.account("language")["languages"]["zh"], 1);
  ASSERT_EQ(curation.documents().size(), 2);  // the page, and Common Crawl's text of it
  for (const Json& document : curation.documents()) {
    EXPECT_EQ(document["url"], "https://an.wikipedia.org/wiki/Escopete");
    EXPECT_THAT(document["text"], HasSubstr("Escopete ye un municipio"));
  }
}

TEST(Language, KeepsTheListedOnesAndKnowsRareOnes) {
  const std::string zulu =
      "Bonke abantu bazalwa bekhululekile futhi belingana ngesithunzi nangamalungelo.";
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({english, german, "1234", zulu}));
  curation.recipe("[language]");
  curation.run();
  EXPECT_THAT(curation.texts(), ElementsAre(english));
  EXPECT_EQ(curation.account("language")["languages"],
            Json({{"de", 1}, {"en", 1}, {"un", 1}, {"zu", 1}}));
  curation.recipe("[language]\nkeep = ['DE']\n[clean]");
  curation.run({"--overwrite"});
  EXPECT_THAT(curation.texts(), ElementsAre(german));
}

TEST(Cleaning, FollowsThePapersRulesAtTheirBounds) {
  const auto of_length = [](const std::string& sentence, int64_t characters) {
    std::string text;
    while (count_characters(text) < characters) text += sentence + " ";
    return text.substr(0, character_offset(text, characters));
  };
  const std::string script = "Please turn on JavaScript to see the café’s menu.";
  const Curation curation;
  curation.write("web/a.jsonl",
                 json_lines({of_length(german + " Schön.", 511), of_length(german + " Schön.", 512),
                             of_length(script, 255), of_length(script, 256),
                             "The cafÃ© wasnâ€™t open when we came to the town."}));
  curation.recipe("[clean]");
  curation.run();
  EXPECT_THAT(curation.ids(), ElementsAre("a.jsonl:2", "a.jsonl:4", "a.jsonl:5"));
  EXPECT_EQ(curation.texts().back(), "The café wasn’t open when we came to the town.");
  EXPECT_EQ(curation.account("clean")["reasons"],
            Json({{"short_foreign", 1}, {"short_javascript", 1}}));
  EXPECT_EQ(curation.account("clean")["changes"]["repaired"], 1);
}

TEST(Quality, TrainsAClassifierAndKeepsByTheParetoRule) {
  const auto texts = [](int first, int count, const std::string& kind) {
    Texts all;
    for (int i = 0; i < count; ++i) all.push_back(made_up_text(first + i, 5) + kind);
    return json_lines(all);
  };
  const std::string good = " a fine and careful book", bad = " click here to win now";
  const Curation curation;
  curation.write("books.jsonl", texts(0, 300, good));
  curation.write("spam.jsonl", texts(1000, 4000, bad));
  curation.write("unseen.jsonl", texts(9000, 500, good));
  const std::string sources = R"(output = "corpus"
    sources = [{ name = "spam", paths = "spam.jsonl" }, { name = "books", paths = "books.jsonl" },
               { name = "unseen", paths = "unseen.jsonl" }]
    [quality]
    apply_to = ["spam", "unseen"]
  )";
  curation.write("recipe.toml", sources + "positives = ['books']\nnegatives = ['spam']");
  EXPECT_THAT(curation.run().out, HasSubstr("100.0% right on 60 held-out documents"));
  EXPECT_EQ(curation.texts("books").size(), 300);
  EXPECT_GE(curation.texts("unseen").size(), 450);
  // At a score of 0 the chance is 2^-alpha. The margin is four standard errors.
  EXPECT_NEAR(curation.texts("spam").size() / 4000.0, 0.125, 0.021);
  const Texts kept = curation.ids("spam");

  rename(curation / "corpus/quality.bin", curation / "model.bin");
  curation.write("recipe.toml", sources + "model = 'model.bin'");
  curation.run({"--overwrite"});
  // Only the 300 examples may fare otherwise, since other models scored them.
  const Texts kept_by_file = curation.ids("spam");
  EXPECT_GE(
      std::ranges::count_if(kept, [&](auto& id) { return std::ranges::count(kept_by_file, id); }),
      0.98 * std::max(kept.size(), kept_by_file.size()));
  curation.run({"--overwrite", "--set=seed=1"});
  EXPECT_NE(curation.ids("spam"), kept_by_file);
  curation.run({"--overwrite", "--set=quality.alpha=1"});
  EXPECT_NEAR(curation.texts("spam").size() / 4000.0, 0.5, 0.032);
}

TEST(Quality, KeepsItsExamplesAndTheirCopiesAsOftenAsTextThatItHasNotSeen) {
  const Curation curation;
  for (const auto& [name, first] :
       {std::pair("books", 0), {"seen", 1000}, {"copies", 1000}, {"unseen", 2000}}) {
    Texts texts;
    for (int i = 0; i < 330; ++i) texts.push_back(made_up_text(first + i, 30));
    curation.write(fmt::format("{}.jsonl", name), json_lines(texts));
  }
  curation.write("recipe.toml", R"(output = "corpus"
    sources = [{ name = "books", paths = "books.jsonl" }, { name = "seen", paths = "seen.jsonl" },
               { name = "copies", paths = "copies.jsonl" }, { name = "unseen", paths = "unseen.jsonl" }]
    quality = { positives = ["books"], negatives = ["seen"] })");
  curation.run();
  // At a score of one half the chance is 1.5^-3. The margin is three standard errors.
  for (const char* source : {"books", "seen", "copies", "unseen"}) {
    EXPECT_NEAR(curation.texts(source).size() / 330.0, 0.3, 0.075) << source;
  }
}

class Decontamination : public ::testing::Test {
 protected:
  void run(const Texts& documents, const std::string& more = "") {
    curation_.write("lambada.jsonl", json_lines({made_up_text(100, 40), passage_}));
    curation_.write("piqa.jsonl", Json({{"goal", question_},
                                        {"sol1", "only seven words are in this one"},
                                        {"sol2", "no"},
                                        {"label", 0}})
                                      .dump());
    curation_.write("web/a.jsonl", json_lines(documents));
    curation_.recipe(R"([decontaminate]
      tasks = [{ task = "lambada_openai", data = "lambada.jsonl" },
               { task = "piqa", data = "piqa.jsonl" }]
      )" + more);
    curation_.run({"--overwrite"});
  }

  static std::string filler(uint64_t seed) { return made_up_text(seed, 100); }

  Curation curation_;
  const std::string passage_ =
      "She opened the old door, looked down the long dark hall, and called again for her brother";
  const std::string question_ = "How do you keep a kettle free of scale?";
};

TEST_F(Decontamination, CutsAnItemThatIsRewrappedRecasedAndInsideAParagraph) {
  const std::string leak = "the OLD door -\nlooked down the long\r\ndark hall and Called again for";
  const std::string twelve_words = leak.substr(0, leak.rfind(' '));
  run({filler(1) + " " + leak + " " + filler(2), filler(3) + " " + twelve_words,
       "how do you keep a kettle free of scale " + filler(4),
       filler(5) + " only seven words are in this one", passage_});
  EXPECT_THAT(curation_.ids(),
              ElementsAre("a.jsonl:1#1", "a.jsonl:1#2", "a.jsonl:2", "a.jsonl:3", "a.jsonl:4"));
  // A sentence of the filler has about 60 characters, so 200 reach into the fourth.
  const Texts texts = curation_.texts();
  EXPECT_EQ(texts[0], made_up_text(1, 60));
  EXPECT_EQ(texts[1], filler(2).substr(made_up_text(2, 40).size() + 1));
  EXPECT_THAT(texts[3], Not(HasSubstr("kettle")));

  const std::vector<Json> log = curation_.log("cuts.log");
  ASSERT_EQ(log.size(), 3);
  EXPECT_EQ(log[0]["task"], "lambada_openai");
  EXPECT_EQ(log[0]["match"], leak);
  EXPECT_THAT(log[0]["example"], HasSubstr("lambada.jsonl:2"));
  EXPECT_EQ(log[1]["task"], "piqa");
  EXPECT_EQ(log[2]["pieces"], 0);
  EXPECT_EQ(curation_.account("decontaminate")["reasons"], Json({{"nothing_left", 1}}));
}

TEST_F(Decontamination, DropsADocumentOfMoreThanTenPieces) {
  Texts documents = {filler(0), filler(20)};
  for (int i = 1; i <= 10; ++i) {
    if (i < 10) documents[0] += " " + passage_ + ". " + filler(i) + filler(i + 40);
    documents[1] += " " + passage_ + ". " + filler(i + 20) + filler(i + 60);
  }
  run(documents);
  EXPECT_EQ(curation_.ids().size(), 10);
  EXPECT_EQ(curation_.account("decontaminate")["reasons"], Json({{"too_many_pieces", 1}}));
}

TEST_F(Decontamination, IgnoresAPhraseThatTenDocumentsHaveUnlessTheyAreCopies) {
  const std::string phrase = made_up_text(100, 13);
  Texts documents;
  for (int i = 0; i < 9; ++i) documents.push_back(fmt::format("{0} {0} {1}", phrase, filler(i)));
  documents.push_back(documents.back());
  run(documents);
  EXPECT_EQ(curation_.texts(), documents);
  EXPECT_EQ(curation_.stats()["task_ngrams"]["common"], 1);
  run(documents, "[dedup]");
  EXPECT_EQ(curation_.account("decontaminate")["changes"]["cut"], 9);
}

TEST_F(Decontamination, CutsAnItemOrALongPartOfOneHoweverManyDocumentsHaveIt) {
  Texts documents;
  for (const std::string& leak : {question_, passage_, made_up_text(100, 26)}) {
    for (int i = 0; i < 12; ++i) documents.push_back(leak + " " + filler(i));
  }
  run(documents);
  EXPECT_EQ(curation_.account("decontaminate")["changes"]["cut"], 36);
}

TEST_F(Decontamination, FindsItemsInAnyScriptAndSpelling) {
  const std::string chinese = "长江是中国最长的河流它发源于青藏高原";
  const std::string thai = "ชาวบ้านออกมาช่วยกันเก็บขยะและตัดหญ้าข้างทางเดินไปวัดในตอนเช้า";
  curation_.write("set.jsonl",
                  json_lines({chinese, thai, "Le café de la gare est fermé tous les lundis",
                              "Salt &amp; pepper are kept on the highest shelf there"}));
  curation_.write("piqa.jsonl",
                  R"({"goal": "How to dry wet shoes?", "sol1": "Stuff them with paper",
                                    "sol2": "Wait", "label": 0})");
  curation_.write(
      "web/a.jsonl",
      json_lines({"大家都知道" + chinese + "向东流去", "เมื่อวาน" + thai + "วันเสาร์",
                  "Le cafe\u0301 de la ga\u00adre est ferme\u0301 tous les lun\u200bdis",
                  "Salt & pepper are kept on the highest shelf there",
                  "Q: How to dry wet shoes?\nA: Stuff them with paper.",
                  "How to dry wet shoes? Nobody in the house knew."}));
  curation_.recipe(R"([decontaminate]
      tasks = [{ task = "perplexity", data = "set.jsonl" }, { task = "piqa", data = "piqa.jsonl" }])");
  curation_.run();
  EXPECT_THAT(curation_.ids(), ElementsAre("a.jsonl:6"));
}

TEST_F(Decontamination, StopsAtARaggedRowOfItsData) {
  curation_.write("set.csv", "id,text\n1,one\n2,two,three\n");
  curation_.write("web/a.jsonl", json_lines({english}));
  curation_.recipe("[decontaminate]\ntasks = [{ task = 'perplexity', data = 'set.csv' }]");
  const Outcome outcome = curation_.try_run();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("set.csv:3: "));
}

TEST(RealTasks, LeaveNoneOfTheirItemsInTheCorpus) {
  const Path sets = shared_path("eval");
  SKIP_WITHOUT(sets);
  const auto first = [&](const std::string& file) {
    return parse_lines(read_file(sets / file))[0];
  };
  const Json winogrande = first("winogrande/dev.jsonl");
  const std::string option = winogrande["option" + winogrande["answer"].get<std::string>()];
  const Texts items = {first("lambada/lambada_test.jsonl")["text"],
                       first("boolq/val.jsonl")["passage"], first("piqa/valid.jsonl")["sol2"],
                       replace_all(winogrande["sentence"].get<std::string>(), "_", option)};
  const Curation curation;
  curation.write("web/a.jsonl", json_lines(items) + json_lines({english}));
  curation.recipe(fmt::format(R"([decontaminate]
      tasks = [{{ task = "lambada_openai", data = "{0}/lambada" }},
               {{ task = "boolq", data = "{0}/boolq" }}, {{ task = "piqa", data = "{0}/piqa" }},
               {{ task = "winogrande", data = "{0}/winogrande" }}])",
                              sets.string()));
  curation.run();
  EXPECT_THAT(curation.texts(), ElementsAre(english));
  EXPECT_EQ(curation.account("decontaminate")["tasks"].size(), 4);
}

}  // namespace
}  // namespace triax::testing
