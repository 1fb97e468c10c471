// Muon, the z-loss and the block's options, through the program.
#include "app/cli/project.h"

namespace triax::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

Words modern(const Words& more = {}) {
  Words settings = {"model.family=gemma3_text", "model.window=5",     "model.window_pattern=SL",
                    "optimizer.kind=muon",      "optimizer.eps=1e-5", "train.z_loss=0.01"};
  settings.insert(settings.end(), more.begin(), more.end());
  return settings;
}

TEST(Muon, ResumesExactlyAndOnAnyLayout) {
  const Project project;
  project.train("whole", modern());
  project.train("parts", modern({"train.stop_after=5"}));
  project.train("parts", modern());
  project.expect_same_run("parts", "whole");
  const Values values = read_values(project / "whole");
  EXPECT_TRUE(values.contains("moment1/blocks.0.mlp.up.weight"));
  EXPECT_FALSE(values.contains("moment2/blocks.0.mlp.up.weight"));
  EXPECT_TRUE(values.contains("moment2/embedding.tokens"));

  project.train("moved", modern({"train.stop_after=3", "parallel.data=3", "parallel.zero=3"}));
  project.train("moved", modern({"train.stop_after=7", "parallel.tensor=2"}), 4);
  project.train("moved", modern({"parallel.pipeline=2", "parallel.data=2", "parallel.zero=0"}));
  for (const char* field : {"loss", "z_loss", "grad_norm"}) {
    EXPECT_THAT(project.metric("moved", field),
                Pointwise(DoubleNear(1e-4), project.metric("whole", field)));
  }
}

TEST(Muon, CannotReplaceAdamWInARun) {
  const Project project;
  project.train("run", {"train.stop_after=2"});
  project.expect_refusal({"optimizer.kind=muon", "--allow-changes"},
                         "the kind of optimizer cannot change");
}

// The first step's logits are nearly equal, so its log-denominator is about its loss.
TEST(ZLoss, IsLoggedApartFromTheLoss) {
  const Project project;
  project.train("plain", {"model.init_std=1e-4"});
  project.train("run", {"model.init_std=1e-4", "train.z_loss=0.1"});
  const std::vector<double> losses = project.metric("run", "loss");
  EXPECT_EQ(losses[0], project.metric("plain", "loss")[0]);
  EXPECT_NE(losses.back(), project.metric("plain", "loss").back());
  EXPECT_NEAR(project.metric("run", "z_loss")[0], 0.1 * losses[0] * losses[0], 1e-3);
  EXPECT_EQ(count_of(read_file(project / "plain/metrics.jsonl"), "z_loss"), 0);
}

TEST(BlockOptions, ThatTransformersLacksAreNotedAndNotExported) {
  const Project project;
  const std::string cause = "in its gpt2, it cannot have model.qk_norm = true";
  EXPECT_THAT(project.train("run", {"model.qk_norm=true", "train.steps=1"}).err, HasSubstr(cause));
  const Outcome outcome = project.triax({"export", "run", "--output", "export"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr(cause));
  EXPECT_FALSE(exists(project / "export"));
}

TEST(BlockOptions, AreRefusedByName) {
  const Project project;
  const std::pair<Words, std::string> cases[] = {
      {{"model.window_pattern=SL"}, "needs model.window"},
      {{"model.window=4", "model.window_pattern=SF"}, "must have only the letters S"},
      {{"model.rope_fraction=0.5"}, "gpt2 learns its positions"},
      {{"model.family=qwen3", "model.head_dim=7"}, "make it even"},
      {{"model.family=qwen3", "model.hidden=33", "model.head_dim=8", "parallel.tensor=2"},
       "hidden = 33 does not divide"},
      {{"model.family=llama", "model.rope_scaling={kind='linear', factor=2, low_frequency=1}"},
       "does not apply to this kind"},
      {{"model.family=phi3",
        "model.rope_scaling={kind='longrope', factor=2, original_positions=8, short_factors=[1], "
        "long_factors=[2]}"},
       "needs 4 short_factors"},
      {{"optimizer.momentum=0.9"}, R"(applies only to kind = "muon")"}};
  for (const auto& [settings, message] : cases) project.expect_refusal(settings, message);
}

}  // namespace
}  // namespace triax::testing
