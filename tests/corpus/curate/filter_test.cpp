// A filter that the rest of the program does not know, and the stored description of a recipe.
#include "corpus/curate/filter.h"

#include <algorithm>

#include "corpus/curate/curate.h"
#include "corpus/curate/stats.h"
#include "curation.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/transports/threads/threads.h"

namespace triax::testing {
namespace {

using namespace corpus::curate;

class ShoutingFilter final : public Filter {
  std::string_view name() const override { return "shouting"; }
  void fields(FieldVisitor& visit) override { visit("most", most_, at_least(1)); }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    if (std::ranges::count(document.text, '!') > most_) return "too_loud";
    context.stats.tally("changes", "marks", static_cast<int64_t>(std::erase(document.text, '!')));
    return std::nullopt;
  }

  int64_t most_ = 1;
};

void curate_with_shouting(const Curation& curation, const Texts& overrides) {
  FilterTypes types = built_in_filters;
  types.push_back(make_filter<ShoutingFilter>);
  const Recipe recipe = read_recipe(Config::load(curation / "recipe.toml", overrides), types);
  runtime::run_thread_ranks(1, *runtime::make_cpu_device(), 60, [&](runtime::Group& world) {
    curate_corpus(world, recipe,
                  {.threads = 2, .make_report = [](const std::string& stats) { return stats; }});
  });
}

TEST(Filters, ANewOneGetsItsKeysStatsAndResumeCheck) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one", "two!!", "three!!!", "one!"}));
  curation.recipe("[shouting]\nmost = 2\n[dedup]");
  const auto fault = [&](const std::string& setting) {
    return refusal([&] { curate_with_shouting(curation, {setting}); });
  };
  EXPECT_THAT(fault("shouting.mots=2"), HasSubstr("did you mean shouting.most?"));
  EXPECT_THAT(fault("shouting.most=0"), HasSubstr("must be at least 1"));

  curate_with_shouting(curation, {});
  EXPECT_EQ(curation.texts(), (Texts{"one", "two"}));
  const Json stats = curation.account("shouting");
  EXPECT_EQ(stats["in"], 4);
  EXPECT_EQ(stats["reasons"], (Json{{"too_loud", 1}}));
  EXPECT_EQ(stats["changes"]["marks"], 3);
  EXPECT_EQ(stats["examples"]["too_loud"][0]["excerpt"], "three!!!");
  EXPECT_EQ(curation.account("dedup")["in"], 3);
  EXPECT_THAT(describe_stats(curation / "corpus/stats.json"), HasSubstr("1 too loud"));
  EXPECT_THAT(fault("shouting.most=3"), HasSubstr("differs from this one in shouting.most"));
}

// Output folders store this text, so a change to it keeps their jobs from resuming.
TEST(Recipes, KeepTheirStoredDescription) {
  const std::string recipe = R"(output = "corpus"
compress = "zstd"
sources = [{ name = "a", paths = "a", separator = "" }, { name = "b", paths = "b" }]
language = { keep = ["EN", "de"] }
quality = { model = "m.bin", apply_to = "b" }
dedup = { fuzzy = false }
decontaminate = { tasks = [{ task = "piqa", data = "p" }], ngram = 6 }
)";
  EXPECT_EQ(describe_settings(read_recipe(Config::parse(recipe, "recipe.toml"))),
            "seed = 1234\npart_size = 67108864\ncompress = true\n"
            "source 1 = a\na's text_field = \"text\"\na's separator = \"\"\n"
            "source 2 = b\nb's text_field = \"text\"\n"
            "language.apply_to = 11\nlanguage.keep = en de\n"
            "quality.apply_to = 01\nquality.alpha = 3\nquality.label = \"\"\n"
            "quality.positives = \nquality.negatives = \nquality.examples = 50000\n"
            "dedup.apply_to = 11\ndedup.threshold = 0.8\ndedup.ngram = 5\n"
            "dedup.bands = 0\ndedup.rows = 0\n"
            "decontaminate.apply_to = 11\ndecontaminate.ngram = 6\ndecontaminate.min_ngram = 6\n"
            "decontaminate.common = 10\ndecontaminate.margin = 200\n"
            "decontaminate.min_piece = 200\ndecontaminate.max_pieces = 10\n");
}

}  // namespace
}  // namespace triax::testing
