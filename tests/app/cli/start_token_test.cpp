// Documents start and end alike in training and in scoring.
#include "app/cli/project.h"
#include "corpus/tokens/token_file.h"
#include "model/load/open_model.h"

namespace triax::testing {
namespace {

// The tokenizer "starting" is "plain" with a post-processor that adds <s>. The token files in
// with/ and without/ have the same text.
class StartToken : public ::testing::Test {
 protected:
  static constexpr int32_t start = 301;

  void SetUp() override {
    std::string json = read_file(project / "tokenizer/tokenizer.json");
    json.insert(json.find("\n  ],"), R"(, {"id": 301, "content": "<s>", "special": true})");
    project.write("plain/tokenizer.json", json);
    const std::string none = R"("post_processor": null)";
    json.replace(json.find(none), none.size(), R"("post_processor": {"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"ids": [301]}}})");
    project.write("starting/tokenizer.json", json);
    for (const std::string name : {"large", "small"}) {
      succeed({"tokenize", name + ".jsonl", "--tokenizer", "starting", "--output", "with/" + name});
      succeed({"tokenize", name + ".jsonl", "--tokenizer", "plain", "--output", "without/" + name});
    }
  }

  std::string succeed(const Words& words) const {
    const Outcome outcome = project.triax(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  void train(const std::string& output, const std::string& large, const std::string& small,
             Words extra = {}) const {
    extra.insert(extra.end(), {"data.tokenizer=starting", "train.steps=6",
                               "data.sources.0.paths.0=" + large + "/large",
                               "data.sources.1.paths.0=" + small + "/small"});
    project.train(output, extra);
  }

  // As Megatron-LM leaves them.
  void remove_descriptions() const {
    for (const Path& file : expand_glob(project / "with*/*.json")) remove(file);
  }

  std::optional<int32_t> start_of(const std::string& name) const {
    return model::open_model(project / name).special.start;
  }

  std::vector<int32_t> first_document(const std::string& prefix) const {
    const corpus::TokenFile file(project / prefix);
    std::vector<int32_t> ids(file.index().document(0).size());
    file.read(0, ids, start + 1);
    return ids;
  }

  Project project;
};

TEST_F(StartToken, ANewModelHasOneIfItsFilesDo) {
  train("all", "with", "with");
  train("some", "without", "with");
  train("none", "without", "without");
  project.expect_same_run("some", "all");
  for (const std::string run : {"all", "none"}) {
    const auto expected = run == "all" ? std::optional(start) : std::nullopt;
    succeed({"export", run, "--output", run + "-hf"});
    succeed({"tokenize", "small.jsonl", "--tokenizer", run, "--output", run + "-tokens"});
    EXPECT_EQ(start_of(run), expected);
    EXPECT_EQ(start_of(run + "-hf"), expected);
    EXPECT_EQ(first_document(run + "-tokens"),
              first_document(expected ? "with/small" : "without/small"));
  }
  EXPECT_EQ(first_document("with/small").front(), start);

  remove_descriptions();
  train("foreign", "with", "with");
  project.expect_same_run("foreign", "all");
  EXPECT_EQ(start_of("foreign"), start);
}

TEST_F(StartToken, AModelThatIsTrainedFurtherKeepsItsWayWhateverTheFilesHave) {
  for (const std::string base : {"with", "without"}) {
    train("base-" + base, base, base);
    const Words from = {"model.from=base-" + base};
    train(base + "-on-with", "with", "with", from);
    train(base + "-on-without", "without", "without", {from[0], "train.stop_after=3"});
    train(base + "-on-without", "without", "without", from);
    project.expect_same_run(base + "-on-without", base + "-on-with");
    EXPECT_EQ(start_of(base + "-on-with"), start_of("base-" + base));
  }
  remove_descriptions();
  train("foreign", "without", "with", {"model.from=base-with"});
  project.expect_same_run("foreign", "with-on-with");
}

TEST_F(StartToken, TokenFilesScoreAsTheirText) {
  const auto scores = [&](const std::string& run, const std::string& data) {
    return succeed({"eval", run, "--task", "perplexity", "--data", data});
  };
  train("all", "with", "with");
  train("none", "without", "without");
  for (const bool foreign : {false, true}) {
    if (foreign) remove_descriptions();
    for (const char* run : {"all", "none"}) {
      const std::string expected = scores(run, "small.jsonl");
      EXPECT_EQ(scores(run, "with/small"), expected);
      EXPECT_EQ(scores(run, "without/small"), expected);
    }
  }
}

TEST_F(StartToken, TheModelsOwnEndTokenEndsDocumentsAndAStartIsNotDoubled) {
  project.write("plain/tokenizer_config.json", R"({"eos_token": "<s>"})");
  for (const char* name : {"plain", "plain/tokenizer.json"}) {
    succeed({"tokenize", "small.jsonl", "--tokenizer", name, "--output", "own", "--overwrite"});
    EXPECT_EQ(first_document("own").back(), start);
  }
  project.write("chat.txt", "<s>a");
  succeed(
      {"tokenize", "chat.txt", "--tokenizer", "starting", "--output", "chat", "--special-tokens"});
  EXPECT_THAT(first_document("chat"), ::testing::ElementsAre(start, ::testing::Ne(start), 300));
}

}  // namespace
}  // namespace triax::testing
