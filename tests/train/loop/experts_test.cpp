// Mixtures of experts: the routers' losses, and expert parallelism under any routing.
#include <gtest/gtest.h>

#include <cmath>

#include "model/hf/model_of.h"
#include "runtime/backends/reference/reference.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace train;

Trial trial_with_experts(const std::string& family, int64_t experts = 4, int64_t per_token = 2) {
  Trial trial;
  set_family(trial.config.model, family);
  trial.config.model.layers = 3;
  trial.config.model.block.mlp.experts.count = experts;
  trial.config.model.block.mlp.experts.per_token = per_token;
  trial.config.optimizer.epsilon = 1e-5;
  return trial;
}

// Equal logits send every token to the first experts.
void silence_routers(Trial& trial) {
  trial.initial = [usual = trial.initial](const std::string& name, int64_t index) {
    return name.ends_with("router.weight") ? 0 : usual(name, index);
  };
}

TEST(Experts, TheRoutersLossesHaveTheGradientsOfFiniteDifferences) {
  for (const bool has_conversations : {false, true}) {
    Trial trial = trial_with_experts("olmoe");
    trial.device = runtime::make_reference_device();
    trial.steps = 1;
    trial.config.has_conversations = has_conversations;
    const auto with_weights = [&](double balance, double z) {
      Trial weighted = trial;
      weighted.config.train.balance_loss = balance;
      weighted.config.train.router_z_loss = z;
      return weighted;
    };
    const Matrices plain = run_trial(with_weights(0, 0)).gradients;
    for (const Trial& weighted : {with_weights(1, 0), with_weights(0, 1)}) {
      const Matrices both = run_trial(weighted).gradients;
      for (const std::string name : {"blocks.2.mlp.router.weight", "blocks.0.mlp.norm.weight"}) {
        // Along the term's own gradient, by a step too short to change a pick.
        const double length = distance(both.at(name), plain.at(name));
        const auto term_at = [&](double step) {
          Trial moved = weighted;
          moved.initial = [&](const std::string& other, int64_t i) {
            const double along =
                other == name ? (both.at(name)[i] - plain.at(name)[i]) / length : 0;
            return static_cast<float>(trial.initial(other, i) + step * along);
          };
          const BatchLoss loss = run_trial(moved).first_loss;
          return loss.balance_loss + loss.router_z_loss;
        };
        EXPECT_NEAR((term_at(5e-4) - term_at(-5e-4)) / 1e-3, length, 0.01 * length) << name;
      }
    }
  }
}

TEST(Experts, EvenProbabilitiesGiveTheKnownLosses) {
  Trial trial = trial_with_experts("mixtral", 8, 3);
  silence_routers(trial);
  const BatchLoss loss = run_trial(trial).first_loss;
  EXPECT_NEAR(loss.balance_loss, 0.1 * 3, 1e-6);
  EXPECT_NEAR(loss.router_z_loss, 0.01 * std::pow(std::log(8), 2), 1e-6);
  EXPECT_EQ(loss.expert_load, std::vector<double>(3, 8.0 / 3));
}

// run_trial also checks that the memory is what the dry run found.
TEST(Experts, EveryTokenMayChooseOneExpert) {
  for (const int64_t per_token : {1, 2}) {
    for (const Recompute recompute : {Recompute::none, Recompute::full}) {
      Trial trial = trial_with_experts("olmoe", 8, per_token);
      silence_routers(trial);
      trial.config.parallel = {.layout = {.data = 4, .expert = 4}, .recompute = recompute};
      expect_like_one_rank(trial);
    }
  }
}

TEST(Experts, AllFiveAxesAtOnce) {
  for (int zero = 0; zero < 4; ++zero) {
    Trial trial = trial_with_experts(zero == 0 ? "gpt2" : "qwen3_moe");
    trial.config.model.block.attention.kv_heads = 2;
    trial.config.has_conversations = zero == 3;
    if (zero % 2 == 1) trial.config.optimizer.kind = OptimizerConfig::Kind::muon;
    trial.config.parallel = {
        .layout = {.tensor = 2, .pipeline = 2, .data = 4, .context = 2, .expert = 2},
        .schedule = zero == 1 ? ScheduleKind::zero_bubble : ScheduleKind::one_f_one_b,
        .sequence_parallel = zero >= 2,
        .zero = zero};
    expect_like_one_rank(trial);
  }
}

TEST(Experts, AStageMayHaveOnlyPlainLayers) {
  Trial trial = trial_with_experts("qwen3_moe");
  trial.config.model.block.mlp.experts.pattern = "DE";
  trial.config.model.block.mlp.experts.dense_width = 20;
  trial.config.optimizer.kind = OptimizerConfig::Kind::muon;
  trial.config.parallel.layout = {.tensor = 2, .pipeline = 3, .data = 2, .expert = 2};
  expect_like_one_rank(trial);
}

}  // namespace
}  // namespace triax::testing
