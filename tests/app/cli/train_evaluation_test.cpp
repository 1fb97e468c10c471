// Evaluation during training.
#include <algorithm>
#include <cmath>

#include "app/cli/project.h"

namespace triax::testing {
namespace {

using ::testing::ElementsAre;

constexpr const char* evaluated_tasks = R"(tasks = [
  { task = "piqa", data = "questions.jsonl", shots = 1, shots_from = "questions.jsonl" },
  { task = "lambada_openai", data = "large.jsonl", limit = 20 },
  { task = "perplexity", data = "large.jsonl" },
]
)";

class TrainEvaluation : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string questions;
    for (int i = 0; i < 9; ++i) {
      questions += R"({"goal": "the cat )" + std::to_string(i) +
                   R"(", "sol1": "sees", "sol2": "paints a dog", "label": )" +
                   std::to_string(i % 2) + "}\n";
    }
    project.write("questions.jsonl", questions);
    project.write("suite.toml", evaluated_tasks);
  }

  static Words evaluating(Words settings) {
    settings.insert(settings.begin(), {"evaluation.suite=suite.toml", "evaluation.every=5"});
    return settings;
  }

  std::vector<int> evaluated_steps(const std::string& output) const {
    std::vector<int> steps;
    for (const auto& event : project.events(output, "evaluation")) {
      steps.push_back(std::stoi(event.at("/step")));
    }
    return steps;
  }

  // Every field of the results, with numbers equal to within `tolerance` of their size.
  void expect_like_eval(const std::string& output, const FlatJson& event, double tolerance,
                        const std::string& precision = "fp32") const {
    const Outcome outcome =
        project.triax({"eval", output + "/checkpoints/step-" + event.at("/step"), "--suite",
                       "suite.toml", "--json", "--precision", precision});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const auto is_result = [](const auto& field) { return field.first.starts_with("/results/"); };
    const FlatJson expected = flatten_json(outcome.out);
    ASSERT_TRUE(expected.contains("/results/0/task"));
    EXPECT_EQ(std::ranges::count_if(event, is_result), std::ranges::count_if(expected, is_result));
    for (const auto& field : expected) {
      if (!is_result(field) || event.at(field.first) == field.second) continue;
      const double value = std::stod(field.second);
      EXPECT_NEAR(std::stod(event.at(field.first)), value, tolerance * value) << field.first;
    }
  }

  Project project;
};

TEST_F(TrainEvaluation, LogsWhatEvalGivesAndChangesNoBit) {
  const std::pair<int, Words> cases[] = {
      {0, {}},
      {0,
       {"model.family=llama", "model.kv_heads=2", "parallel.tensor=2", "parallel.data=3",
        "parallel.zero=3", "parallel.sequence_parallel=true"}},
      {0,
       {"parallel.tensor=2", "parallel.pipeline=2", "parallel.sequence_parallel=true",
        "parallel.pipeline_schedule=zero-bubble"}},
      {4, {"parallel.pipeline=2", "parallel.data=2", "parallel.pipeline_schedule=interleaved"}}};
  int count = 0;
  for (auto [processes, settings] : cases) {
    const std::string output = "run" + std::to_string(count++);
    SCOPED_TRACE(output);
    settings.emplace_back("checkpoint.every=5");
    EXPECT_THAT(project.train(output, evaluating(settings), processes).err,
                HasSubstr("step 10: evaluation: piqa"));
    ASSERT_THAT(evaluated_steps(output), ElementsAre(5, 10, 12));
    const auto events = project.events(output, "evaluation");
    for (const int index : {0, 2}) expect_like_eval(output, events[index], 1e-5);
    project.train(output + "-plain", settings);
    project.expect_same_run(output, output + "-plain");
  }
}

TEST_F(TrainEvaluation, RunsInTheTrainingsPrecision) {
  // `triax eval` packs each task apart, so only a lone task has the very same sums.
  project.write("suite.toml", "tasks = [{ task = 'lambada_openai', data = 'small.jsonl' }]");
  project.train("run", evaluating({"precision=bf16", "train.steps=2"}));
  expect_like_eval("run", project.events("run", "evaluation").at(0), 0, "bf16");
}

TEST_F(TrainEvaluation, IsNeitherRepeatedNorLostAcrossResumes) {
  project.train("run", evaluating({"train.stop_after=5"}));
  project.train("run", evaluating({"train.stop_after=7"}));
  project.write("run/STOP", "");
  EXPECT_EQ(project.try_train("run", evaluating({"evaluation.every=4"})).status, 75);
  EXPECT_THAT(evaluated_steps("run"), ElementsAre(5));
  project.train("run", evaluating({"evaluation.every=4", "train.stop_after=9"}));
  // As if that job had died after its evaluation, and before its save.
  remove_all(project / "run/checkpoints/step-9");
  project.train("run", evaluating({"evaluation.every=4"}));
  EXPECT_THAT(evaluated_steps("run"), ElementsAre(5, 8, 12));

  const auto before = project.snapshot();
  EXPECT_THAT(project.train("run", evaluating({})).out, HasSubstr("the run is finished"));
  EXPECT_TRUE(project.snapshot() == before);
}

TEST_F(TrainEvaluation, AFinishedRunMakesUpForItsLastEvaluation) {
  project.train("run");
  for (int job = 0; job < 2; ++job) {
    EXPECT_THAT(project.train("run", evaluating({"parallel.data=2"})).out,
                HasSubstr("the run is finished"));
  }
  ASSERT_THAT(evaluated_steps("run"), ElementsAre(12));
  expect_like_eval("run", project.events("run", "evaluation")[0], 1e-5);
  EXPECT_EQ(project.metric("run", "step").size(), 12);
}

TEST_F(TrainEvaluation, TheResolvedConfigHasTheTasks) {
  project.write("run.toml", read_file(project / "run.toml") + "[evaluation]\n" + evaluated_tasks);
  project.train("run", {"checkpoint.every=8"});
  ASSERT_THAT(evaluated_steps("run"), ElementsAre(8, 12));
  ASSERT_EQ(project.triax({"train", "run/config.toml", "--set", "output=again"}).status, 0);
  EXPECT_EQ(read_file(project / "again/config.toml"), read_file(project / "run/config.toml"));
  EXPECT_THAT(read_file(project / "run/config.toml"), HasSubstr(R"("../questions.jsonl")"));
  expect_like_eval("again", project.events("again", "evaluation").at(1), 1e-5);
}

TEST_F(TrainEvaluation, ScoresThatAreNotFiniteLeaveTheRunToItsSteps) {
  const Outcome outcome =
      project.try_train("run", evaluating({"optimizer.lr=1e30", "evaluation.every=2"}));
  EXPECT_THAT(outcome.err, HasSubstr("evaluation: no results"));
  EXPECT_THAT(outcome.err, HasSubstr("5 steps in a row"));
}

TEST_F(TrainEvaluation, BadInputIsRefusedBeforeTheFirstStep) {
  const std::pair<Words, std::string> cases[] = {
      {{"evaluation.every=5"}, "one of evaluation.tasks and evaluation.suite is required"},
      {evaluating({"evaluation.tasks=[{task='piqa'}]"}), "are both set"},
      {evaluating({"evaluation.every=0"}), "must be at least 1"},
      {{"evaluation.suite=nowhere.toml"}, "nowhere.toml"},
      {{"evaluation.tasks=[{task='piqa', data='nowhere'}]"}, "nowhere"},
      {{"evaluation.tasks=[{task='piqa', data='large.jsonl'}]"}, "large.jsonl:1"},
      {{"evaluation.tasks=[{task='piqa', data='questions.jsonl', shot=1}]"}, "unknown key"}};
  for (const auto& [settings, message] : cases) project.expect_refusal(settings, message);
  project.expect_refusal(cases[5].first, cases[5].second, 2);
}

}  // namespace
}  // namespace triax::testing
