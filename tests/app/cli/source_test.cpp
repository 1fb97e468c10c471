// Training that starts from a stored model, through `model.from`.
#include <algorithm>
#include <cmath>

#include "app/cli/project.h"
#include "base/config.h"
#include "model/load/model_files.h"
#include "model/load/open_model.h"

namespace triax::testing {
namespace {

using namespace model;

// The run "base" is a Llama at step 4 of 12. run.toml then starts from it, and names no shape and
// no tokenizer.
class Source : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string text = read_file(project / "run.toml");
    const auto replace = [&](const std::string& old, const std::string& fresh) {
      text.replace(text.find(old), old.size(), fresh);
    };
    replace("layers = 4\n", "family = 'llama'\nkv_heads = 2\nlayers = 4\n");
    project.write("base.toml", text);
    train_base(4);
    replace("family = 'llama'\nkv_heads = 2\nlayers = 4\nhidden = 32\nheads = 4\n",
            "from = 'base'\n");
    replace("tokenizer = \"tokenizer\"\n", "");
    project.write("run.toml", text);
  }

  void train_base(int last_step) const {
    const Outcome outcome = project.triax({"train", "base.toml", "--set", "output=base", "--set",
                                           "train.stop_after=" + std::to_string(last_step)});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Project project;
};

TEST_F(Source, AStepAtRateZeroChangesNoWeightOnAnyLayout) {
  const Values base = read_values(project / "base");
  const Words layouts[] = {
      {},
      {"precision=bf16", "parallel.data=3", "parallel.zero=3"},
      {"precision=bf16", "parallel.tensor=2", "parallel.pipeline=2", "parallel.data=2"},
      {"parallel.pipeline=2", "parallel.pipeline_schedule=interleaved", "parallel.data=2",
       "parallel.zero=2"}};
  int count = 0;
  for (Words settings : layouts) {
    const std::string output = "run" + std::to_string(count++);
    settings.insert(settings.end(), {"optimizer.lr=0", "train.steps=1"});
    project.train(output, settings, count == 3 ? 8 : 0);
    for (const auto& [name, values] : read_values(project / output)) {
      EXPECT_EQ(base.at(name) == values, !name.starts_with("moment")) << output << ": " << name;
    }
  }
}

TEST_F(Source, TheOptimizerAndTheDataStartAfresh) {
  project.train("run", {"train.steps=1"});
  EXPECT_EQ(project.triax({"inspect", "run", "--step", "1"}).out,
            project.triax({"inspect", "base", "--step", "1"}).out);
  EXPECT_EQ(project.events("run", "start").at(0).at("/from"), R"("../base/checkpoints/step-4")");
  // From zero, the moments are 0.1 g and 0.05 g².
  const Values values = read_values(project / "run");
  const std::vector<float>& first = values.at("moment1/output.weight");
  for (size_t i = 0; i < first.size(); ++i) {
    const double expected = 5 * std::pow(first[i], 2);
    ASSERT_NEAR(values.at("moment2/output.weight")[i], expected, 1e-5 * expected + 1e-30);
  }
}

TEST_F(Source, ARunOutlivesItsSource) {
  project.train("whole");
  project.train("parts", {"train.stop_after=3"});
  train_base(6);
  project.train("parts", {"train.stop_after=6", "parallel.pipeline=2"});
  ASSERT_EQ(project.triax({"train", "parts/config.toml", "--set", "output=again"}).status, 0);
  project.train("again");
  project.expect_same_run("again", "whole");

  remove_all(project / "base");
  const std::string text = project.triax({"inspect", "parts", "--step", "2"}).out;
  EXPECT_THAT(text, HasSubstr("sequence 1 of 2"));
  project.train("deeper/branch", {"--resume-from", "parts", "train.stop_after=8"});
  project.train("deeper/branch", {"--resume-from", "parts"});
  EXPECT_TRUE(read_values(project / "deeper/branch") == read_values(project / "whole"));
  project.write("parts/checkpoints/step-6/model.toml", "damaged");
  project.train("parts");
  project.expect_same_run("parts", "whole");
}

TEST_F(Source, AnotherSourceIsAListedChange) {
  project.train("whole");
  project.train("run", {"train.stop_after=3"});
  rename(project / "base", project / "moved");
  project.expect_refusal({"model.from=moved"},
                         "model.from: was ../base/checkpoints/step-4, is now ../moved/checkpoints");
  project.train("run", {"model.from=moved", "--allow-changes"});
  project.expect_same_run("run", "whole");
  EXPECT_THAT(project.triax({"inspect", "run", "--step", "2", "--set", "model.from=moved"}).out,
              HasSubstr("sequence 1 of 2"));
}

TEST_F(Source, ARollbackBeforeTheFirstSaveReturnsToItsWeights) {
  const Outcome outcome = project.try_train(
      "run", {"spike_guard={factor=1, window=1, max_rollbacks=1}", "optimizer.lr=3"});
  const auto rollbacks = project.events("run", "rollback");
  ASSERT_EQ(rollbacks.size(), 1) << outcome.err;
  ASSERT_EQ(rollbacks[0].at("/to_step"), "0");
  ASSERT_NE(rollbacks[0].at("/first_skipped_sample"), "0");
  project.train("plain", {"train.stop_after=1"});
  EXPECT_EQ(project.metric("run", "loss").at(0), project.metric("plain", "loss").at(0));
}

TEST_F(Source, KeysMayRepeatTheShapeButNotContradictIt) {
  project.triax({"tokenizer", "train", "large.jsonl", "--vocab-size", "300", "--output", "other"});
  const std::pair<Words, std::string> cases[] = {
      {{"model.family=gpt2"}, R"(contradicts model.from, which has "llama")"},
      {{"model.kv_heads=4"}, "model.kv_heads = 4 contradicts model.from, which has 2"},
      {{"model.tie_embeddings=true"}, "which has false"},
      {{"model.qk_norm=true"}, "which has false"},
      {{"model.vocab=258"}, "contradicts model.from"},
      {{"model.init_std=0.02"}, "has no effect"},
      {{"train.sequence_length=32"}, "or raise model.max_positions"},
      {{"parallel.tensor=4"}, "kv_heads = 2 does not divide"},
      {{"data.tokenizer=other"}, "is not the tokenizer of model.from"},
      {{"model.from=./nowhere"}, "nowhere"},
      {{"model.from=tokens"}, "has no checkpoint"}};
  for (const auto& [settings, message] : cases) project.expect_refusal(settings, message);

  project.train("run", {"model.hidden=32", "model.rope_theta=1e4", "data.tokenizer=tokenizer",
                        "train.sequence_length=32", "model.max_positions=64", "train.steps=1"});
  EXPECT_EQ(open_model(project / "run").config.max_positions, 64);
}

TEST_F(Source, TheContextGrowsWithOtherRotarySettings) {
  const Words longer = {
      "train.sequence_length=32", "model.max_positions=64", "model.rope_theta=500",
      "model.rope_scaling={kind='yarn', factor=4, original_positions=16}", "model.window=20"};
  project.train("whole", longer);
  Words stopping = longer;
  stopping.emplace_back("train.stop_after=3");
  project.train("parts", stopping);
  project.train("parts", longer);
  project.expect_same_run("parts", "whole");

  ASSERT_EQ(project.triax({"export", "whole", "--output", "export"}).status, 0);
  const ModelConfig exported = open_model(project / "export").config;
  EXPECT_EQ(exported.family, "mistral");  // since transformers' Llama has no window
  EXPECT_EQ(exported.block, open_model(project / "whole").config.block);
  EXPECT_EQ(exported.block.attention.rotary.value().scaling.value().kind, RopeScaling::Kind::yarn);
}

// The mean of the first `rows` rows.
std::vector<float> mean_of(const std::vector<float>& table, int64_t rows) {
  std::vector<float> mean(32);
  for (int64_t i = 0; i < 32 * rows; ++i) mean[i % 32] += table[i] / rows;
  return mean;
}

TEST_F(Source, AddedTokensGetNewRowsOnAnyLayout) {
  const Words add = {"tokenizer", "add",          "base",     "--special", "<|tool|>",
                     "--token",   "the old king", "--output", "more"};
  ASSERT_EQ(project.triax(add).status, 0);
  EXPECT_THAT(
      project.triax({"tokenizer", "add", "more", "--token", "<|tool|>", "--output", "twice"}).err,
      HasSubstr("is already the token"));
  ASSERT_EQ(
      project.triax({"tokenize", "large.jsonl", "--tokenizer", "more", "--output", "tokens/more"})
          .status,
      0);
  const Values base = read_values(project / "base");
  const int64_t rows = open_model(project / "base").config.vocab;
  for (const std::string degree : {"1", "2"}) {
    const Words settings = {"data.tokenizer=more",
                            "data.sources=[{name='more', paths=['tokens/more']}]", "optimizer.lr=0",
                            "parallel.tensor=" + degree, "parallel.data=" + degree};
    Words stopping = settings;
    stopping.emplace_back("train.stop_after=1");
    project.train(degree, stopping);
    project.train(degree, settings);
    EXPECT_EQ(open_model(project / degree).tokenizer.encode("the old king"),
              std::vector<int32_t>{static_cast<int32_t>(rows + 1)});
    for (const char* name : {"embedding.tokens", "output.weight"}) {
      const std::vector<float> table = read_values(project / degree).at(name);
      ASSERT_EQ(table.size(), 32 * (rows + 2));
      EXPECT_TRUE(std::equal(table.begin(), table.end() - 64, base.at(name).begin()));
      EXPECT_THAT(std::vector(table.end() - 32, table.end()),
                  ::testing::Pointwise(::testing::FloatNear(1e-6), mean_of(table, rows)));
    }
  }
}

TEST(LearnedPositions, GrowFromAStoredModel) {
  const Project project;
  project.train("base", {"train.stop_after=1"});
  project.train("run", {"model.from=base", "model.max_positions=20", "train.sequence_length=20",
                        "train.steps=1", "optimizer.lr=0"});
  const std::vector<float> table = read_values(project / "run").at("embedding.positions");
  ASSERT_EQ(table.size(), 20 * 32);
  EXPECT_EQ(std::vector(table.begin(), table.begin() + 512),
            read_values(project / "base").at("embedding.positions"));
}

TEST_F(Source, AHubNameGivesTheModelOrJustItsTokenizer) {
  const std::string commit(40, 'a');
  const Path repository = "cache/models--some--model";
  const Path snapshot = repository / "snapshots" / commit;
  project.write(repository / "refs/main", commit);
  ASSERT_EQ(project.triax({"export", "base", "--output", snapshot}).status, 0);
  project.write(snapshot / "generation_config.json", R"({"eos_token_id": [65, 66]})");
  const auto run_offline = [&](Words words) {
    words.insert(words.begin(),
                 {"env", "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + (project / "cache").string()});
    const Outcome outcome = run_program(words, project.path());
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  };
  run_offline({triax_program(), "train", "base.toml", "--set", "data.tokenizer=some/model"});
  EXPECT_EQ(Config::load(project / "run/config.toml")["data"]["tokenizer"].text(), "some/model");

  run_offline(project.train_words("hub", {"model.from=some/model", "train.stop_after=3"}));
  remove_all(project / "cache");
  run_offline({triax_program(), "train", "hub/config.toml", "--set", "train.stop_after=12"});
  project.train("local");
  project.expect_same_run("hub", "local");
  EXPECT_THAT(open_model(project / "hub").special.stops, ::testing::IsSupersetOf({65, 66}));
}

}  // namespace
}  // namespace triax::testing
