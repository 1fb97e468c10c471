// train.exact: the same bits on every layout, at no cost in accuracy.
#include <gtest/gtest.h>

#include <cmath>

#include "model/hf/model_of.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/reference/reference.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace train;

Trial exact_trial(const std::string& family) {
  Trial trial;
  set_family(trial.config.model, family);
  trial.config.train.exact = true;
  trial.config.train.z_loss = 0.01;
  trial.config.optimizer.clip_norm = 0.5;
  return trial;
}

class ExactFamily : public ::testing::TestWithParam<std::string> {};

TEST_P(ExactFamily, HasTheBitsOfOneRankOnSeededLayouts) {
  for (int variant = 0; variant < 6; ++variant) {
    uint64_t position = 0;
    const auto draw = [&](int count) {
      return static_cast<int>(random_bits(derive_key(variant, GetParam()), position++) % count);
    };
    Trial trial = exact_trial(GetParam());
    RunConfig& config = trial.config;
    config.precision = variant % 2 == 0 ? DType::fp32 : DType::bf16;
    if (variant / 2 == 1) config.optimizer.kind = OptimizerConfig::Kind::muon;
    if (variant / 2 == 2) add_adapters(config.model);
    config.model.layers = 4;
    config.model.block.attention.heads = 4 << draw(2);
    config.model.tie_embeddings = draw(2) == 1;
    config.has_conversations = draw(2) == 1;
    if (draw(8) == 0) config.model.block.mlp.experts.count = 3;
    const std::vector<std::string>& sets = runtime::cpu_instruction_sets();
    trial.device = runtime::make_cpu_device(sets[draw(static_cast<int>(sets.size()))]);
    if (variant == 3 && trial.device->multiplies_in_int8()) config.precision = DType::int8;
    const int pipeline = 1 + draw(2);
    const auto schedule = ScheduleKind(draw(4));
    config.parallel = {.layout = {1 << draw(3), pipeline, 1 + draw(3)},
                       .schedule = schedule,
                       .chunks = schedule == ScheduleKind::interleaved ? pipeline : 1,
                       .sequence_parallel = draw(2) == 1,
                       .zero = draw(4),
                       .recompute = Recompute(draw(3)),
                       .overlap = draw(2) == 1};
    config.train.sequence_length = config.parallel.sequence_parallel ? 12 : 13;
    SCOPED_TRACE(describe(config));
    const TrialResult actual = run_trial(trial);
    const TrialResult expected = run_trial(on_one_rank(trial));
    expect_equal_bits(actual, expected);
    EXPECT_EQ(actual.scores, expected.scores);
    EXPECT_EQ(actual.first_loss.z_loss, expected.first_loss.z_loss);
    EXPECT_EQ(actual.first_loss.balance_loss, expected.first_loss.balance_loss);
  }
}

INSTANTIATE_TEST_SUITE_P(All, ExactFamily, ::testing::ValuesIn(family_names()),
                         [](const auto& family) { return family.param; });

// Depths of several blocks, several chunks of logits, and enough work for threads.
TEST(Exact, HoldsAtLargerSizes) {
  for (const DType precision : {DType::fp32, DType::bf16}) {
    Trial trial = exact_trial("qwen3");
    RunConfig& config = trial.config;
    config.precision = precision;
    config.model = model_of("qwen3", {1, 138, 6, 3, 555, 1201, 1101, true, 0.1});
    config.model.block.attention.head_size = 22;
    config.train.sequence_length = 1101;
    config.train.global_batch = 3;
    const TrialResult expected = run_trial(on_one_rank(trial));
    config.parallel = {.layout = {3, 1, 2}, .sequence_parallel = true, .threads = 3};
    expect_equal_bits(run_trial(trial), expected);
  }
}

// The reference takes its sums in fp64, and has the batch in one product.
TEST(Exact, IsAsAccurateAsTheOrdinarySumsEvenInRareRows) {
  Trial trial = exact_trial("llama");
  trial.steps = 1;
  trial.config.model.tie_embeddings = false;
  trial.config.model.layers = 2;
  trial.config.model.vocab = 1500;
  trial.config.train.global_batch = 64;
  // Logits so far apart make most rows of the output matrix's gradient tiny.
  trial.initial = [usual = trial.initial](const std::string& name, int64_t index) {
    return usual(name, index) * (name == "output.weight" ? 10 : 1);
  };
  trial.config.parallel.layout = {2, 1, 3};
  const TrialResult exact = run_trial(trial);
  trial.config.train.exact = false;
  const TrialResult ordinary = run_trial(trial);
  trial.device = runtime::make_reference_device();
  const TrialResult reference = run_trial(on_one_rank(trial));
  EXPECT_NEAR(exact.norms[0], reference.norms[0], 1e-6 * reference.norms[0]);
  for (const auto& [name, wanted] : reference.gradients) {
    // Each row counts alike, however small it is.
    const auto error_of = [&](const TrialResult& result) {
      double total = 0;
      for (size_t first = 0; first < wanted.size(); first += 32) {
        const auto row = [&](const std::vector<float>& all) {
          return std::vector(all.begin() + first, all.begin() + first + 32);
        };
        const double size = norm_of(row(wanted));
        if (size > 0) total += distance(row(result.gradients.at(name)), row(wanted)) / size;
      }
      return total;
    };
    EXPECT_LE(error_of(exact), 1.5 * error_of(ordinary)) << name;
  }
}

TEST(Exact, OnlyTheBatchsOwnValuesCanSpoilAStep) {
  for (const int64_t id : {0, 5}) {
    Trial trial = exact_trial("llama");
    trial.steps = 1;
    trial.config.model.tie_embeddings = false;
    trial.read = [](int, int64_t, corpus::Sample& sample) {
      sample = {std::vector<int32_t>(13, 5), {0}};
    };
    // Padding has id 0.
    trial.initial = [id, usual = trial.initial](const std::string& name, int64_t index) {
      return name == "embedding.tokens" && index == 32 * id ? INFINITY : usual(name, index);
    };
    for (const runtime::Layout layout : {runtime::Layout{}, {2, 2, 3}}) {
      trial.config.parallel.layout = layout;
      EXPECT_EQ(std::isfinite(run_trial(trial).norms[0]), id == 0);
    }
  }
}

}  // namespace
}  // namespace triax::testing
