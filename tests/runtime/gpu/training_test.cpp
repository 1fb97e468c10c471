// Training on a GPU, with thread ranks, against the reference back end on one rank.
#include <cmath>

#include "model/hf/model_of.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/gpu/gpus.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

class GpuTraining : public ::testing::Test {
 protected:
  void SetUp() override {
    if (lacks_gpu()) GTEST_SKIP() << "needs CUDA";
    trial_.device = first_gpu();
    trial_.config.model.layers = 4;
    trial_.config.train.global_batch = 5;
  }

  TrialResult on_reference() const {
    Trial plain = on_one_rank(trial_);
    plain.device = make_reference_device();
    plain.config.precision = DType::fp32;
    return run_trial(plain);
  }

  void expect_like_reference() const { expect_close(run_trial(trial_), on_reference(), trial_.lr); }

  Trial trial_;
};

TEST_F(GpuTraining, OneRank) { expect_like_reference(); }

TEST_F(GpuTraining, WithoutDropoutTheResidualIsFused) {
  trial_.config.model.dropout = 0;
  expect_like_reference();
}

TEST_F(GpuTraining, TwoByTwoByTwo) {
  trial_.config.parallel = {.layout = {2, 2, 2}};
  expect_like_reference();
}

TEST_F(GpuTraining, LlamaWithEveryWayToSaveMemory) {
  set_family(trial_.config.model, "llama");
  trial_.config.model.block.attention.kv_heads = 2;
  trial_.config.model.tie_embeddings = false;
  trial_.config.optimizer.epsilon = 1e-5;
  trial_.config.parallel = {.layout = {2, 2, 2},
                            .schedule = ScheduleKind::interleaved,
                            .chunks = 2,
                            .sequence_parallel = true,
                            .zero = 3,
                            .recompute = Recompute::full};
  expect_like_reference();
}

TEST_F(GpuTraining, TheOtherBlocksWithMuonAndTheZLoss) {
  trial_.config.model.layers = 2;
  trial_.config.train.global_batch = 2;
  trial_.config.train.z_loss = 0.01;
  trial_.config.optimizer = {.kind = train::OptimizerConfig::Kind::muon, .epsilon = 1e-5};
  for (const std::string family : {"gemma2", "olmo2", "gpt_neox"}) {
    SCOPED_TRACE(family);
    set_family(trial_.config.model, family);
    trial_.config.parallel = {.layout = {family == "olmo2" ? 2 : 1, 1, 2}};
    expect_like_reference();
  }
}

TEST_F(GpuTraining, ExpertsWithExpertAndContextRanks) {
  set_family(trial_.config.model, "mixtral");
  trial_.config.model.layers = 2;
  trial_.config.model.block.attention.kv_heads = 1;
  trial_.config.train.global_batch = 3;
  trial_.config.optimizer.epsilon = 1e-5;
  trial_.config.parallel.layout = {.data = 2, .context = 2, .expert = 2};
  expect_like_reference();
}

TEST_F(GpuTraining, AdaptersOnConversations) {
  set_family(trial_.config.model, "qwen2");
  trial_.config.model.layers = 2;
  trial_.config.has_conversations = true;
  trial_.config.optimizer.epsilon = 1e-5;
  add_adapters(trial_.config.model);
  for (const int tensor : {1, 2}) {
    trial_.config.model.dropout = 0.1 * (tensor - 1);
    trial_.config.parallel = {.layout = {tensor, 1, 2}};
    expect_like_reference();
  }
}

// With one tensor rank, the loss and the residual are fused too.
TEST_F(GpuTraining, Bf16StaysCloseAndRepeatsBitForBit) {
  trial_.config.precision = DType::bf16;
  for (const bool is_split : {true, false}) {
    trial_.config.document_mask = !is_split;
    if (!is_split) trial_.config.model.dropout = 0;
    trial_.config.parallel = {.layout = {is_split ? 2 : 1, 1, 2}, .zero = is_split ? 2 : 3};
    const TrialResult result = run_trial(trial_);
    const TrialResult exact = on_reference();
    EXPECT_NEAR(result.losses[0], exact.losses[0], 0.005 * exact.losses[0]);
    for (const auto& [name, values] : exact.gradients) {
      EXPECT_LE(distance(result.gradients.at(name), values), 0.05 * norm_of(values)) << name;
    }
    expect_equal_bits(run_trial(trial_), result);
  }
}

}  // namespace
}  // namespace triax::testing
