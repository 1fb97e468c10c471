// The pages, as Chromium sees them, and the event files, as TensorBoard does.
#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "app/cli/project.h"
#include "app/report/line_chart.h"
#include "app/report/plot.h"

namespace triax::testing {
namespace {

using namespace app;

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Not;

const Path chromium = "/usr/bin/chromium-headless-shell";
const std::string markup = "<img src=x onerror=alert(1)><script>";

class Report : public ::testing::Test {
 protected:
  std::string page_of(Words folders) const {
    folders.insert(folders.begin(), "report");
    const Outcome outcome = project_.triax(folders);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return project_ / outcome.out.substr(0, outcome.out.find('\n'));
  }

  std::string in_chromium(const Path& page, const std::string& action) const {
    const Outcome outcome =
        run_program({chromium, "--no-sandbox", "--user-data-dir=" + (project_ / "browser").string(),
                     "--window-size=1000,1600", action, "file://" + page.string()});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  // Of each of the first chart colours.
  std::vector<int> drawn_pixels(const Path& page, int colours) const {
    const std::string picture = project_ / "page.png";
    in_chromium(page, "--screenshot=" + picture);
    std::vector<int> counts(colours);
    for (int i = 0; i < colours; ++i) {
      counts[i] =
          std::stoi(run_program({peer_python(), source_path("tests/app/report/count_pixels.py"),
                                 picture, chart_colour(i)})
                        .out);
    }
    return counts;
  }

  void succeed(const Words& words) const {
    const Outcome outcome = project_.triax(words);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Project project_;
};

TEST_F(Report, ARunShowsItsCurvesRestartsAndPipeline) {
  SKIP_WITHOUT(chromium);
  SKIP_WITHOUT(peer_python());
  const Words layout = {"parallel.pipeline=2", "parallel.pipeline_schedule=zero-bubble"};
  project_.train("run", {"train.stop_after=5"});
  project_.train("run", layout);
  const Path page = page_of({"run"});
  EXPECT_EQ(page, project_ / "run/report.html");
  const std::string document = in_chromium(page, "--dump-dom");
  EXPECT_EQ(count_of(document, "<svg"), 7);
  EXPECT_THAT(
      document,
      AllOf(HasSubstr("</i>restart"), HasSubstr("</i>small"), HasSubstr("pipeline in step 7"),
            HasSubstr(fmt::format("{:.4f}", project_.metric("run", "loss").back())),
            Not(HasSubstr("http:")), Not(HasSubstr("https:")), Not(HasSubstr("nan"))));
  for (const int count : drawn_pixels(page, 3))
    EXPECT_GT(count, 300);  // more than two legends have

  // Step 7 has two micro-batches, and a pass starts only after the one that feeds it.
  const auto passes =
      nlohmann::json::parse(read_file(project_ / "run/triax-passes.json"))["passes"];
  ASSERT_EQ(passes.size(), 2);
  EXPECT_EQ(passes[0].size(), 2 * 3);
  EXPECT_EQ(passes[1][0][0], "F");
  EXPECT_LT(passes[0][0][3], passes[0][0][4]);
}

TEST_F(Report, RunsAreOverlaidAndTheirNamesStayText) {
  SKIP_WITHOUT(chromium);
  project_.train("run");
  project_.train("other", {"optimizer.lr=0.001", "data.sources.1.name=" + markup});
  rename(project_ / "other", project_ / markup);
  for (const Words& folders : {Words{"run", markup}, Words{markup, "--output", "single.html"}}) {
    const std::string document = in_chromium(page_of(folders), "--dump-dom");
    EXPECT_THAT(document, AllOf(HasSubstr("</i>&lt;img src=x"), Not(HasSubstr("<img")),
                                Not(HasSubstr("<script"))));
  }
  EXPECT_EQ(count_of(read_file(project_ / "report.html"), "</i>run"), 8);
  EXPECT_THAT(read_file(project_ / "report.html"),
              AllOf(HasSubstr(">FLOPs<"), HasSubstr("optimizer.lr")));
}

TEST_F(Report, OnlyRunsWithTheSameHeldOutTextShareAValidationChart) {
  project_.train("sweep/a/run", {"train.steps=2"});
  project_.train("sweep/b/run", {"train.steps=2", "train.global_batch=4", "seed=2"});
  project_.train("sweep/other", {"train.steps=2", "validation.fraction=0.2"});
  const std::string same = read_file(page_of({"sweep/a/run", "sweep/b/run"}));
  EXPECT_EQ(count_of(same, "<b>Validation loss"), 1);
  const std::string mixed = read_file(page_of({"sweep/a/run", "sweep/b/run", "sweep/other"}));
  EXPECT_THAT(mixed, HasSubstr("validated on different text"));
  const size_t start = mixed.find("held-out set 1");
  EXPECT_THAT(mixed.substr(start, mixed.find("</figcaption>", start) - start),
              AllOf(HasSubstr("</i>a/run"), HasSubstr("</i>b/run"), Not(HasSubstr("other"))));
  EXPECT_EQ(count_of(mixed, "</i>other"), 8);
}

TEST(Chart, NoTwoLinesOrMarksShareAColour) {
  std::set<std::string> colours = {grey_colour, red_colour, text_colour};
  for (size_t index = 0; index < 100; ++index)
    EXPECT_TRUE(colours.insert(chart_colour(index)).second);
}

TEST(Chart, BarsAndCurvesDrawTheirStandardErrors) {
  HtmlPage page("scores");
  page.bars({{"exact", 0.3, "30%"}, {"piqa", 0.6, "60%", 0.05}}, 1);
  EXPECT_EQ(count_of(page.finish(), "standard error"), 1);
  EXPECT_THAT(page.finish(), HasSubstr("margin-left:55.0%;width:10.0%"));
  LineChart chart{"acc", "step", {{"", {{1, 0.5}, {2, 0.6}}}}};
  EXPECT_THAT(chart.draw().svg, Not(HasSubstr("standard error")));
  chart.lines[0].points[1].error = 0.1;
  EXPECT_THAT(chart.draw().svg, HasSubstr("standard error"));
}

TEST_F(Report, APlanACurationAndAnEvaluationShareAPage) {
  SKIP_WITHOUT(chromium);
  SKIP_WITHOUT(peer_python());
  project_.train("run");
  project_.write("dirty.jsonl", nlohmann::json{{"text", "javascript " + markup}}.dump());
  project_.write("recipe.toml",
                 "output = 'corpus'\nsources = [{ name = 'a', paths = ['dirty.jsonl', "
                 "'large.jsonl'] }]\n[clean]\n");
  project_.write("words.jsonl", R"({"text": "the cat sees the river"})");
  succeed({"curate", "recipe.toml"});
  succeed({"plan", "run.toml", "--cluster", "h100", "--set", "parallel.pipeline=4", "--output",
           "plan"});
  succeed(
      {"eval", "run", "--task", "lambada_openai", "--data", "words.jsonl", "--output", "scores"});
  const Path page = page_of({"plan", "corpus", "scores"});
  EXPECT_THAT(in_chromium(page, "--dump-dom"),
              AllOf(HasSubstr("Memory of a rank"), HasSubstr("The schedule"),
                    HasSubstr("after clean"), HasSubstr("javascript &lt;img"),
                    Not(HasSubstr("<img")), HasSubstr("lambada_openai: acc")));
  for (const int count : drawn_pixels(page, 4)) EXPECT_GT(count, 1000);
}

TEST_F(Report, ReadsALiveOrDamagedLogAndReplacesOnlyItsOwnPage) {
  project_.train("run");
  std::ofstream(project_ / "run/metrics.jsonl", std::ios::app) << "garbage\n{\"step\":13,\"tok";
  EXPECT_THAT(read_file(page_of({"run"})),
              HasSubstr("Damaged lines left out of the logs in run: 1."));
  page_of({"run"});

  project_.write("run/report.html", "mine");
  EXPECT_THAT(project_.triax({"report", "run"}).err, HasSubstr("--overwrite"));
  EXPECT_EQ(read_file(project_ / "run/report.html"), "mine");
  EXPECT_THAT(project_.triax({"report", "tokens"}).err, HasSubstr("tokens: has nothing to report"));
  project_.write("plan/plan.json", "{}");
  const Outcome outcome = project_.triax({"report", "plan"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("plan/plan.json: is not as triax wrote it"));
}

TEST_F(Report, TensorBoardReadsEachStepOnceAfterARunGoesBack) {
  SKIP_WITHOUT(peer_python());
  project_.train("run", {"checkpoint.every=4", "train.stop_after=7"});
  remove_all(project_ / "run/checkpoints/step-7");
  project_.train("run");
  const Outcome outcome =
      run_program({peer_python(), source_path("tests/app/report/read_tensorboard.py"),
                   project_ / "run/tensorboard"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto scalars = nlohmann::json::parse(outcome.out);
  for (const std::string field : {"loss", "grad_norm", "lr", "tokens", "tokens_per_s"}) {
    const std::vector<double> logged = project_.metric("run", field);
    ASSERT_EQ(scalars["train/" + field].size(), logged.size());
    for (size_t i = 0; i < logged.size(); ++i) {
      EXPECT_EQ(scalars["train/" + field][i],
                nlohmann::json({i + 1, static_cast<float>(logged[i])}));
    }
  }
  EXPECT_EQ(scalars["validation/sources/small"].size(), 4);  // at 0, 5, 10 and 12
}

TEST(Chart, TicksAreRoundAndFew) {
  EXPECT_THAT((Axis{.low = 1.9, .high = 7.7}.ticks()), ElementsAre(2, 3, 4, 5, 6, 7));
  EXPECT_THAT((Axis{.high = 2, .counts = true}.ticks()), ElementsAre(0, 1, 2));
  EXPECT_THAT((Axis{.low = 0.8, .high = 30, .is_logarithmic = true}.ticks()),
              ElementsAre(1, 2, 5, 10, 20));
  EXPECT_EQ(short_number(2.7e11), "270B");
}

TEST(Chart, AMillionPointsStaySmallAndKeepTheirSpike) {
  LineChart chart{.lines = {{}}};
  for (int i = 0; i < 1'000'000; ++i)
    chart.lines[0].points.push_back({1.0 * i, i == 777 ? 9.0 : 2.0});
  chart.lines[0].points[5].y = NAN;
  const std::string svg = chart.draw().svg;
  EXPECT_LT(svg.size(), 20'000);
  EXPECT_THAT(svg, AllOf(HasSubstr("186.0V20.0"), Not(HasSubstr("nan"))));  // from bottom to top
}

}  // namespace
}  // namespace triax::testing
