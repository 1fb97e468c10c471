#include "base/config.h"

#include "support/support.h"

namespace triax::testing {
namespace {

Config parse(std::string_view text, const std::vector<std::string>& overrides = {}) {
  return Config::parse(text, "/project/run.toml", overrides);
}

TEST(Config, ReadsCountsAsPeopleWriteThem) {
  const Config file = parse("a = 1e9\nb = 1_000_000\nc = 270e9\nd = 2.5\ne = '7'");
  EXPECT_EQ(file["a"].integer(0), 1'000'000'000);
  EXPECT_EQ(file["b"].integer(0), 1'000'000);
  EXPECT_EQ(file["c"].integer(0), 270'000'000'000);
  EXPECT_EQ(refusal([&] { file["d"].integer(0); }),
            "/project/run.toml:4: d = 2.5 must be a whole number");
  EXPECT_THAT(refusal([&] { file["e"].integer(0); }), HasSubstr(R"(e = "7" must be a whole)"));
  EXPECT_THAT(refusal([&] { file["a"].integer(0, 5); }), HasSubstr("must be at most 5"));
  EXPECT_THAT(refusal([&] { parse("a = 1e300")["a"].integer(0); }), HasSubstr("must be at most"));
  EXPECT_THAT(refusal([&] { parse("a = nan")["a"].number(0); }), HasSubstr("must be a number"));
}

TEST(Config, AMissingKeyIsNamedAtItsTable) {
  EXPECT_THAT(refusal([] { parse("\n[model]\nheads = 2")["model"]["layers"].integer(1); }),
              HasSubstr("run.toml:2: model.layers is required"));
  EXPECT_THAT(refusal([] { parse("model = 3")["model"]["layers"]; }),
              HasSubstr("model = 3 must be a table"));
}

TEST(Config, SuggestsTheNearestKey) {
  const auto complaint = [](std::string_view text) {
    return refusal([&] {
      parse(text).allow_only({"seed", "model.hidden", "model.heads", "data.sources.weight"},
                             {{"n_embd", "model.hidden"}});
    });
  };
  EXPECT_EQ(complaint("[model]\nhiden = 1"),
            "/project/run.toml:2: unknown key model.hiden; did you mean model.hidden?");
  EXPECT_THAT(complaint("[model]\nn_embd = 1"), HasSubstr("mean model.hidden?"));
  EXPECT_THAT(complaint("[model]\nseed = 1"), HasSubstr("mean seed?"));
  EXPECT_THAT(complaint("[modle]"), HasSubstr("mean model?"));
  EXPECT_THAT(complaint("'model.heads' = 1"), HasSubstr("unknown key"));
  EXPECT_THAT(complaint("[[data.sources]]\nwieght = 1"), HasSubstr("mean data.sources.weight?"));
}

TEST(Config, OverridesReplaceAndAddValues) {
  const Config file = parse(
      "a = 1\nlist = [{ x = 1 }]",
      {"a=2", "t.u.b = [0.5, 1]", "name=1f1b", "id=007", "year=2024", "list.0.x=9", "on=true"});
  EXPECT_EQ(file["a"].integer(0), 2);
  EXPECT_EQ(file["t"]["u"]["b"].list()[0].number(0), 0.5);
  EXPECT_EQ(file["name"].text(), "1f1b");
  EXPECT_EQ(file["id"].text(), "007");
  EXPECT_EQ(file["year"].text(), "2024");
  EXPECT_EQ(file["list"].list()[0]["x"].integer(0), 9);
  EXPECT_TRUE(file["on"].boolean());
  EXPECT_EQ(refusal([&] { file["a"].integer(3); }), "--set a: a = 2 must be at least 3");
  EXPECT_THAT(refusal([] { parse("", {"steps"}); }), HasSubstr("expected KEY=VALUE"));
  EXPECT_THAT(refusal([] { parse("l = [1]", {"l.1=2"}); }), HasSubstr("is a list of 1"));
}

TEST(Config, PathsAreRelativeToWhereTheyWereWritten) {
  const Config file = parse("a = './x/y/'\nb = '/z'\nc = 'old'", {"c=new"});
  EXPECT_EQ(file["a"].path(), "/project/x/y");
  EXPECT_EQ(file["b"].path(), "/z");
  EXPECT_EQ(file["c"].path(), std::filesystem::current_path() / "new");
}

TEST(Config, ReadsDurations) {
  const auto seconds = [](const std::string& value) {
    return parse("t = " + value)["t"].seconds();
  };
  EXPECT_EQ(seconds("90"), 90);
  EXPECT_EQ(seconds("'23h50m'"), 85800);
  EXPECT_EQ(seconds("'1.5h 2s'"), 5402);
  EXPECT_EQ(seconds("23:50:00"), 85800);
  EXPECT_EQ(seconds("'1-12:00:30'"), 129630);
  for (const char* bad : {"'12:30'", "'5'", "'h'", "''", "0"}) {
    EXPECT_THAT(refusal([&] { seconds(bad); }), HasSubstr("must be a time"));
  }
}

TEST(Config, ReadsSizes) {
  const auto bytes = [](const std::string& value) { return parse("b = " + value)["b"].bytes(); };
  EXPECT_EQ(bytes("1e3"), 1000);
  EXPECT_EQ(bytes("'4 GiB'"), int64_t{4} << 30);
  EXPECT_EQ(bytes("'4G'"), int64_t{4} << 30);
  EXPECT_EQ(bytes("'1.5 mb'"), 1'500'000);
  EXPECT_EQ(bytes("'12 B'"), 12);
  for (const char* bad : {"'GiB'", "''", "'4 gigs'", "'-1 MB'", "'1,5 GB'", "'9999999 TiB'"}) {
    EXPECT_THAT(refusal([&] { bytes(bad); }), HasSubstr("must be a size"));
  }
}

TEST(Config, ReadsFilesAsEditorsSaveThem) {
  const TemporaryFolder folder;
  using namespace std::string_view_literals;
  for (const std::string_view bytes : {"\xef\xbb\xbf"
                                       "a='\xc3\xa9'\r\n\r\n"sv,
                                       "\xff\xfe"
                                       "a\0=\0'\0\xe9\0'\0"sv,
                                       "\xfe\xff\0a\0=\0'\0\xe9\0'"sv}) {
    EXPECT_EQ(Config::load(folder.write("my run.toml", bytes))["a"].text(), "é");
  }
  EXPECT_THAT(refusal([] { parse("\na = “x”"); }), HasSubstr("run.toml:2:5"));
  EXPECT_THAT(refusal([] { parse("a = “x”"); }), HasSubstr("straight quotes"));
  EXPECT_THAT(refusal([] { parse(R"(a = "C:\data")"); }), HasSubstr("write paths with /"));
  EXPECT_THAT(refusal([] { parse("a = " + std::string(100'000, '[')); }), HasSubstr("nested"));
}

TEST(Config, QuotedTextReadsBack) {
  const std::string text = "a\"b\\c\n\té";
  EXPECT_EQ(parse("a = " + toml_string(text))["a"].text(), text);
}

}  // namespace
}  // namespace triax::testing
