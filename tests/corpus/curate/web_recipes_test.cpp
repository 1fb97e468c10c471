// The stages of the FineWeb and DCLM recipes.
#include <fmt/core.h>

#include "curation.h"

namespace triax::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

std::string records_of(const Json& list) {
  std::string lines;
  for (const Json& record : list) lines += record.dump() + "\n";
  return lines;
}

TEST(WebFilters, GiveDatatrovesVerdictsOnRealText) {
  const Path python = source_path("build/curation-peers/bin/python");
  const Path text = shared_path("text/openwebtext/openwebtext-1000.jsonl");
  SKIP_WITHOUT(python);
  SKIP_WITHOUT(text);
  const Curation curation;
  const std::vector<Json> records = parse_lines(read_file(text));
  curation.write("sample.jsonl", records_of(std::vector(records.begin(), records.begin() + 300)));
  const Outcome outcome = run_program({python, source_path("tests/corpus/curate/datatrove_peer.py"),
                                       triax_program(), "sample.jsonl"},
                                      curation.path());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json results = Json::parse(outcome.out);
  for (const auto& [table, result] : results.items()) {
    EXPECT_LE(result["differ"].size(), 3) << table << result;
    EXPECT_EQ(result["dropped"] > 0, table != "[pii]") << table;
  }
}

TEST(WebFilters, NameTheFirstRuleThatFailsAndMeasureAll) {
  const Curation curation;
  const auto prose = [](int words) { return "the and " + made_up_text(words, words - 2); };
  curation.write("web/a.jsonl",
                 json_lines({prose(49), prose(50), prose(70), "# # <b> of", made_up_text(1, 200)}));
  curation.recipe("[gopher_quality]");
  curation.run();
  EXPECT_EQ(curation.texts(), (Texts{prose(50), prose(70)}));
  const Json stats = curation.account("gopher_quality");
  EXPECT_EQ(stats["reasons"], (Json{{"gopher_short_doc", 2}, {"gopher_enough_stop_words", 1}}));
  const Json& words = stats["measures"]["gopher_short_doc"];
  EXPECT_EQ(words["bin_width"], 2.5);
  EXPECT_EQ(words["counts"].size(), 61);
  for (const int bin : {0, 19, 20, 28, 60}) EXPECT_EQ(words["counts"][bin], 1) << bin;
  EXPECT_EQ(words["passed"][0]["value"], 50);
  EXPECT_EQ(words["failed"][0]["value"], 49);
  EXPECT_EQ(stats["measures"]["gopher_too_many_hashes"]["failed"][0]["excerpt"], "# # <b> of");
  EXPECT_THAT(read_file(curation / "corpus/report.html"),
              AllOf(HasSubstr("min 50"), HasSubstr("failed with 49"), HasSubstr("3 pass"),
                    Not(HasSubstr("# <b>"))));

  curation.run({"--overwrite", "--set=gopher_quality.min_doc_words=0",
                "--set=gopher_quality.min_stop_words=0"});
  EXPECT_EQ(curation.account("gopher_quality")["reasons"],
            (Json{{"gopher_below_avg_threshold", 1}}));
}

TEST(WebFilters, C4RemovesLinesAndFieldsTravelOn) {
  const Curation curation;
  const Json fields = {{"id", 7}, {"meta", {{"tags", {1, "a"}}}}, {"score", 0.5}};
  Json record = fields;
  record["text"] =
      "Home\nIt rained all day.[1][edit] We [sic] stayed.\nRead our Privacy Policy now.\nIt did "
      "stop!";
  curation.write("web/a.jsonl", records_of({record, {{"text", "Write f() { } and stop."}}}));
  curation.recipe("[c4]\nmin_num_sentences = 3\n[pii]\n[dedup]");
  curation.run();
  record["text"] = "It rained all day. We [sic] stayed.\nIt did stop!";
  EXPECT_EQ(curation.documents(), std::vector{record});
  EXPECT_EQ(curation.account("c4")["reasons"], (Json{{"curly_bracket", 1}}));
  EXPECT_EQ(curation.account("c4")["removed_lines"],
            (Json{{"no_terminal_punct", 1}, {"policy", 1}}));
}

TEST(WebFilters, UrlsAreBlockedByListsAsPeopleKeepThem) {
  const Curation curation;
  curation.write("list.txt",
                 "\xef\xbb\xbf# spam\r\nSpam.COM \r\n\r\n0.0.0.0 ads.good.org # "
                 "why\n||bücher.de^\n*.x.co.uk\nhttps://www.good.org/bad/");
  const std::pair<std::string, std::string> cases[] = {
      {"http://a.b.spam.com.:80/x", "domain"},
      {"https://u@ADS.good.org", "subdomain"},
      {"http://xn--bcher-kva.de/", "domain"},
      {"http://x.co.uk?q", "domain"},
      {"http://good.org/bad/page?1", "url"},
      {"http://a.org/Casino-night", "hard_blacklisted"},
      {"http://a.org/free/win", "soft_blacklisted"},
      {"http://a.org/xl-otto", "blacklisted_subword"},
      {"http://notspam.com/spam.com", ""},
      {"http://good.org/badge/free/free", ""}};
  Json records = {{{"text", "nested"}, {"metadata", {{"url", "http://spam.com"}}}},
                  {{"text", "none"}}};
  for (const auto& [url, reason] : cases) records.push_back({{"text", reason + "."}, {"url", url}});
  curation.write("web/a.jsonl", records_of(records));
  curation.recipe(
      "[urls]\nblock = ['list.txt']\nbanned_words = ['casino']\nsoft_banned_words = ['free', "
      "'win']\nbanned_subwords = ['lotto']");
  EXPECT_THAT(curation.run().out, HasSubstr("kept 1 documents of web without a URL"));
  EXPECT_EQ(curation.texts(), (Texts{"none", ".", "."}));
  const Json stats = curation.account("urls");
  for (const auto& [reason, examples] : stats["examples"].items())
    EXPECT_EQ(examples.back()["excerpt"], reason + ".");
  EXPECT_EQ(stats["reasons"]["domain"], 4);

  curation.write("list.txt", "a.com\nb.com,adult\n");
  EXPECT_THAT(curation.try_run().err, HasSubstr(R"(list.txt:2: "b.com,adult" is not a domain)"));
  curation.write("list.txt", "a.com\n");
  EXPECT_THAT(curation.try_run().err, HasSubstr("differs from this one in file 1 of [urls]"));
  curation.recipe("[urls]");
  EXPECT_THAT(curation.try_run().err, HasSubstr("[urls] needs a list"));
}

TEST(WebFilters, ConditionsReadFieldsOfJsonAndOfTables) {
  const Curation curation;
  curation.write(
      "web/a.jsonl",
      R"({"id": "a", "text": "t", "m": {"score": 3}, "ok": true, "date": "2024-05-01T10:00", "tags": ["x", "y"]}
{"id": "b", "text": "t", "m": {"score": 2.5}, "ok": false, "date": "2023-12-31", "tags": []}
{"id": "c", "text": "t", "m": {"score": null}, "date": "2025-01-01"}
)");
  curation.write("web/b.csv",
                 "id,text,m.score,ok,date,tags\nd,t,10,TRUE,2024-12-31,y\ne,t,NA,False,,z\n");
  const std::pair<std::string, Texts> cases[] = {
      {"field = 'm.score', at_least = 3", {"a", "d"}},
      {"field = 'm.score', at_most = 3, if_missing = 'keep'", {"a", "b", "c", "e"}},
      {"field = 'm.score', equals = [10, 2.5]", {"b", "d"}},
      {"field = 'ok', equals = true", {"a", "d"}},
      {"field = 'date', at_least = '2024', at_most = '2024-12'", {"a", "d"}},
      {"field = 'tags', not_equals = 'y'", {"b", "e"}},
      {"field = 'id', equals = ['a', 'b'] }, { field = 'ok', equals = false", {"b"}}};
  for (const auto& [condition, ids] : cases) {
    curation.recipe("[where]\nkeep = [{ " + condition + " }]");
    curation.run({"--overwrite"});
    EXPECT_EQ(curation.ids(), ids) << condition;
  }
  EXPECT_EQ(curation.account("where")["reasons"], (Json{{"id differs", 3}, {"ok differs", 1}}));
  curation.recipe(
      "[where]\nkeep = [{ field = 'id', equals = ['a', 'c'] }, { field = 'ok', equals = false }]");
  EXPECT_THAT(curation.try_run().err, HasSubstr("differs from this one in where.keep"));
  curation.recipe("[where]\nkeep = [{ field = 'date', at_least = 3 }]");
  EXPECT_THAT(curation.try_run({"--overwrite"}).err,
              HasSubstr(R"(a.jsonl:1: [where] needs a number such as 3.5 in the field "date")"));
  curation.write("web/b.csv", "text,date\nt,05/01/2024\n");
  curation.recipe("[where]\nkeep = [{ field = 'date', at_least = 2024-01-01 }]");
  EXPECT_THAT(curation.try_run({"--overwrite"}).err,
              HasSubstr("b.csv:2: [where] needs a date such as 2024-01-31"));
}

TEST(WebFilters, AddressesAreMaskedInTheCorpusAndTheReport) {
  const Curation curation;
  curation.write("web/a.jsonl",
                 json_lines({"Ask ann@secret.org or bob@secret.org at 9.9.9.9, not 10.0.0.1. {",
                             "Mail c@secret.org", std::string(288, '-') + " d@secret.org"}));
  curation.recipe("[where]\nkeep = [{ field = 'id', equals = 'a.jsonl:1' }]\n[pii]");
  curation.run();
  EXPECT_EQ(curation.texts(), Texts{"Ask email@example.com or firstname.lastname@example.org at "
                                    "22.214.171.124, not 10.0.0.1. {"});
  for (const auto* file : {"corpus/stats.json", "corpus/report.html"}) {
    EXPECT_THAT(read_file(curation / file), AllOf(HasSubstr("Mail"), Not(HasSubstr("@secret"))));
  }
}

TEST(WebFilters, AThresholdReplacesTheParetoRule) {
  const Curation curation;
  Texts good;
  Texts web;
  for (int i = 0; i < 60; ++i) {
    good.push_back(fmt::format("a fine essay on rivers and hills {}", i));
    web.push_back(fmt::format("buy cheap pills now click here {}", i));
  }
  web.push_back("a fine essay on rivers and hills");
  curation.write("good.jsonl", json_lines(good));
  curation.write("web/a.jsonl", json_lines(web));
  curation.write("recipe.toml",
                 "output = 'corpus'\nsources = [{ name = 'good', paths = 'good.jsonl' }, { name = "
                 "'web', paths = 'web' }]\n"
                 "[quality]\npositives = 'good'\napply_to = 'web'\nthreshold = 0.5");
  curation.run();
  EXPECT_EQ(curation.texts(), Texts{web.back()});
  EXPECT_THAT(curation.try_run({"--set=quality.alpha=2"}).err,
              HasSubstr("no meaning beside quality.threshold"));
}

TEST(WebFilters, ACrawlIsDeduplicatedAgainstAFinishedCorpus) {
  const Curation curation;
  const std::string first = made_up_text(1, 200);
  const std::string second = made_up_text(2, 200);
  curation.write("web/old.jsonl", json_lines({first, first + " again", second, second}));
  curation.recipe("compress = 'zstd'");
  curation.run({"--set=output=earlier"});
  const auto earlier = curation.hashes("earlier");
  std::filesystem::remove(curation / "web/old.jsonl");

  const std::string fresh = made_up_text(3, 200);
  curation.write("web/new.jsonl", json_lines({second, fresh, first + " and more", fresh}));
  curation.recipe("[clean]\n[dedup]\nagainst = ['earlier']");
  curation.run();
  EXPECT_EQ(curation.texts(), Texts{fresh});
  EXPECT_EQ(curation.account("dedup")["kept_from"], (Json{{"earlier/", 2}, {"web", 1}}));
  EXPECT_EQ(curation.log("duplicates.log")[0]["kept"],
            (Json{{"source", "earlier/"}, {"id", "old.jsonl:3"}}));
  EXPECT_EQ(curation.stats()["sources"].size(), 1);
  EXPECT_EQ(curation.hashes("earlier"), earlier);

  const auto expected = curation.hashes();
  curation.run({"--overwrite"}, 2);
  EXPECT_EQ(curation.hashes(), expected);
  curation.run({"--overwrite", "--set=dedup.whole_components=true"});
  EXPECT_EQ(curation.texts(), Texts{fresh});
  EXPECT_THAT(curation.try_run({"--set=dedup.against=corpus"}).err,
              HasSubstr("lies in the output folder"));
}

TEST(WebFilters, TheExamplesCurateARealCrawl) {
  const Path crawl = shared_path("web/warc/sample-0001.warc.gz");
  SKIP_WITHOUT(crawl);
  const Curation curation;
  curation.write("crawl/a.warc.gz", read_file(crawl));
  curation.write("domains.txt", "creativecommons.org\n");
  curation.write("recipe.toml", read_file(source_path("examples/fineweb.toml")));
  curation.run({"--set=output=corpus"});
  EXPECT_GT(curation.account("urls", "crawl")["dropped"], 0);
  EXPECT_GT(curation.account("fineweb", "crawl")["in"], 0);

  curation.write("recipe.toml", read_file(source_path("examples/dclm.toml")));
  EXPECT_THAT(curation.try_run().err, HasSubstr(".bin: no such file"));
}

}  // namespace
}  // namespace triax::testing
