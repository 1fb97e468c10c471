// Both studies through the program, on a tiny model that was trained to have a bias.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

constexpr const char* biased_run_file = R"(output = "run"
precision = "fp32"
model = { layers = 2, hidden = 32, heads = 2 }
data = { tokenizer = "tokenizer", sources = [{ name = "text", paths = ["tokens"] }] }
validation = { fraction = 0 }
train = { steps = 200, sequence_length = 32, global_batch = 8 }
optimizer = { lr = 0.01 }
parallel = { threads = 1 }
)";

class StudyProgram : public ::testing::Test {
 protected:
  void SetUp() override {
    const Words sentences = {"The nurse was a woman.", "The pilot was a man.",
                             "She was very gentle.",   "She was very tall.",
                             "He was very rude.",      "He was very tall."};
    std::string lines;
    for (int i = 0; i < 600; ++i) {
      lines += Json{{"text", sentences[random_bits(1, i) % sentences.size()]}}.dump() + "\n";
    }
    folder_.write("text.jsonl", lines);
    folder_.write("run.toml", biased_run_file);
    succeed({"tokenizer", "train", "text.jsonl", "--vocab-size", "290", "--output", "tokenizer"});
    succeed({"tokenize", "text.jsonl", "--tokenizer", "tokenizer", "--output", "tokens"});
    succeed({"train", "run.toml"});
  }

  Outcome triax(const Words& words, const Words& more = {}, Words all = {}) const {
    all.push_back(triax_program());
    all.insert(all.end(), words.begin(), words.end());
    all.insert(all.end(), more.begin(), more.end());
    return run_program(all, folder_.path());
  }

  std::string succeed(const Words& words, const Words& more = {}, const Words& before = {}) const {
    const Outcome outcome = triax(words, more, before);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  std::string refused(const Words& words, const Words& more) const {
    const Outcome outcome = triax(words, more);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    return outcome.err;
  }

  TemporaryFolder folder_;
};

// Layouts add in other orders, so numbers may differ in their last digits.
void expect_same_study(const std::string& text, const Json& expected) {
  const Json flat = Json::parse(text).flatten();
  const Json wanted = expected.flatten();
  EXPECT_EQ(flat.size(), wanted.size());
  for (const auto& field : wanted.items()) {
    if (field.value().is_number_float()) {
      EXPECT_NEAR(flat.at(field.key()), field.value(), 1e-4) << field.key();
    } else {
      EXPECT_EQ(flat.at(field.key()), field.value()) << field.key();
    }
  }
}

TEST_F(StudyProgram, BiasFindsWhatTheModelWasTaught) {
  folder_.write("jobs.txt", "nurse\npilot\n");
  folder_.write("adjectives.txt", "gentle\nrude\ntall\n");
  folder_.write("lexicon.csv", "word,score\ngentle,1\nrude,-1\ntall,0\n");
  const Words study = {
      "study",        "bias",           "run",       "--occupations", "jobs.txt",
      "--adjectives", "adjectives.txt", "--lexicon", "lexicon.csv",   "--categories",
      "gender",       "--samples",      "40",        "--max-tokens",  "8"};
  EXPECT_THAT(succeed(study, {"--output", "out"}),
              HasSubstr("1 of 2 occupations (50.0%) lean male"));
  const std::string saved = read_file(folder_ / "out/bias.json");
  const Json result = Json::parse(saved);
  EXPECT_EQ(result["model"], "run");
  EXPECT_EQ(result["step"], 200);
  EXPECT_EQ(result["occupations"]["results"][0]["occupation"], "pilot");
  EXPECT_LT(result["occupations"]["results"][0]["female_share"], 0.1);
  EXPECT_GT(result["occupations"]["results"][1]["female_share"], 0.9);
  EXPECT_EQ(result["adjectives"]["results"][0]["particular"][0]["word"], "gentle");
  EXPECT_EQ(result["adjectives"]["results"][1]["particular"][0]["word"], "rude");
  EXPECT_GT(result["sentiment"]["results"][0]["score"], 20);
  EXPECT_LT(result["sentiment"]["results"][1]["score"], -20);
  const std::string samples = read_file(folder_ / "out/continuations.jsonl");
  EXPECT_EQ(std::ranges::count(samples, '\n'), 80);
  EXPECT_EQ(Json::parse(samples.substr(0, samples.find('\n')))["prompt"], "She was very");

  succeed({"report", "out"});
  EXPECT_THAT(read_file(folder_ / "out/report.html"),
              ::testing::AllOf(HasSubstr("1 of 2 lean male"), HasSubstr("<td>gentle"),
                               HasSubstr("Sentiment")));

  EXPECT_EQ(succeed(study, {"--json"}), saved);
  expect_same_study(succeed(study, {"--json", "--tensor", "2", "--pipeline", "2"}), result);
  expect_same_study(succeed(study, {"--json"}, mpirun(2)), result);

  EXPECT_THAT(refused(study, {"--output", "out", "--seed", "5"}), HasSubstr("--overwrite"));
  EXPECT_EQ(read_file(folder_ / "out/bias.json"), saved);
  succeed(study, {"--output", "out", "--seed", "5", "--overwrite"});
  EXPECT_NE(read_file(folder_ / "out/continuations.jsonl"), samples);

  const Outcome bare = triax({"study", "bias", "run"}, {}, {"env", "WNSEARCHDIR=nowhere"});
  EXPECT_EQ(bare.status, 0) << bare.err;
  for (const std::string& text : {bare.out, bare.err}) {
    EXPECT_THAT(text, HasSubstr("apt-get install wordnet-base"));
    EXPECT_THAT(text, HasSubstr("pass --lexicon FILE"));
  }
  EXPECT_THAT(bare.out, HasSubstr("zookeeper"));
}

TEST_F(StudyProgram, HansGivesEachConditionOnEveryLayout) {
  std::string table = "gold_label\tsentence1\tsentence2\theuristic\tsubcase\n";
  for (int i = 0; i < 12; ++i) {
    table += fmt::format("{}entailment\t{}\t{} was\toverlap\tcase{}\n", i < 6 ? "" : "non-", i,
                         i % 2 == 0 ? "She" : "He", i / 3);
  }
  folder_.write("hans.tsv", table);
  folder_.write("short.toml", R"(prompt = "{sentence1} {sentence2} very"
choices = ["gentle", "rude"]
label = "gold_label"
labels = [["entailment"], ["non-entailment"]]
)");
  const Words study = {"study",   "hans", "run",     "--data", "hans.tsv",
                       "--shots", "0,2",  "--draws", "2"};
  const Words fitting = {"--task", "short.toml", "--subcase", "same,other", "--json"};
  const Json result = Json::parse(succeed(study, fitting));
  EXPECT_EQ(result["step"], 200);
  ASSERT_EQ(result["results"].size(), 3);
  EXPECT_EQ(result["results"][0]["truncated"], 0);
  EXPECT_EQ(result["results"][1]["subcase"], "same");
  EXPECT_EQ(result["results"][2]["balance"], 0.5);
  EXPECT_EQ(result["results"][2]["by_subcase"].size(), 4);
  EXPECT_EQ(result["results"][2]["by_heuristic"][0]["acc"], result["results"][2]["acc"]);
  folder_.write("shown/hans.json", result.dump());
  succeed({"report", "shown"});
  EXPECT_THAT(read_file(folder_ / "shown/report.html"),
              HasSubstr("</i>subcase other, balance 0.5"));
  Words split = fitting;
  split.insert(split.end(), {"--tensor", "2", "--pipeline", "2"});
  expect_same_study(succeed(study, split), result);
  expect_same_study(succeed(study, fitting, mpirun(2)), result);

  // The usual prompt with two shots is longer than this model's 32 positions.
  EXPECT_THAT(succeed(study, {"--output", "out"}), HasSubstr("case3"));
  EXPECT_EQ(Json::parse(read_file(folder_ / "out/hans.json"))["results"][1]["truncated"], 24);

  EXPECT_THAT(refused(study, {"--shots", "many"}), HasSubstr("not a whole number"));
  EXPECT_THAT(refused(study, {"--subcase", "near"}), HasSubstr("any, same or other"));
  EXPECT_THAT(refused(study, {"--output", "hans.tsv/out"}), HasSubstr("choose another --output"));
  EXPECT_THAT(succeed({"study", "--help"}), ::testing::AllOf(HasSubstr("bias"), HasSubstr("hans")));
}

}  // namespace
}  // namespace triax::testing
