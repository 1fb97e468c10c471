// The layout does not change the run.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "model/hf/model_of.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/reference/reference.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;
using namespace runtime;
using namespace train;

class EveryLayout : public ::testing::TestWithParam<int> {};

TEST_P(EveryLayout, MatchesOneRankGradientByGradient) {
  const int ranks = GetParam();
  int count = 0;
  for (int tensor = 1; tensor <= ranks; ++tensor) {
    for (int pipeline = 1; tensor * pipeline <= ranks; ++pipeline) {
      if (ranks % (tensor * pipeline) != 0) continue;
      Trial trial;
      ModelConfig& model = trial.config.model;
      model.block.attention.heads = model.block.attention.kv_heads = std::lcm(tensor, 2);
      model.hidden =
          model.block.attention.heads * std::max<int64_t>(2, 32 / model.block.attention.heads);
      model.block.mlp.width = 2 * model.hidden;
      model.layers = pipeline + 1;
      trial.config.parallel = {
          .layout = {tensor, pipeline, ranks / (tensor * pipeline)},
          .schedule = count % 2 == 0 ? ScheduleKind::one_f_one_b : ScheduleKind::gpipe,
          .zero = (ranks + count / 2) % 2};
      ++count;
      expect_like_one_rank(trial);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ranks, EveryLayout, ::testing::Range(1, 17));

TEST(Layout, ThePapersReplicaOf280RanksMatchesOneRank) {
  Trial trial;
  trial.steps = 3;
  trial.config.model.layers = 105;
  trial.config.model.block.attention.heads = trial.config.model.block.attention.kv_heads = 8;
  trial.config.train.global_batch = 4;
  trial.config.parallel = {.layout = {8, 35, 1}, .recompute = Recompute::full};
  expect_like_one_rank(trial);
}

// A draw of the options: an index into each one's values.
constexpr std::array option_sizes = {3, 3, 3, 4, 2, 4, 3, 2, 2, 3, 3, 14, 2, 3, 2, 3, 3};
using Choice = std::array<int, option_sizes.size()>;

Trial trial_of(const Choice& choice) {
  const auto [tensor, pipeline, data, schedule, sequence, zero, recompute, overlap, tied, mask,
              micro_batch, family, grouped, method, z_loss, context, expert] = choice;
  Trial trial;
  set_family(trial.config.model, family_names()[family]);
  trial.config.model.block.attention.heads = grouped == 1 ? 8 : 4;
  trial.config.model.layers = 7;
  // The family's own MLP, experts on every rank, or experts that are dealt among all data ranks.
  if (expert > 0) trial.config.model.block.mlp.experts.count = 6;
  trial.config.train.sequence_length = context == 1 && tensor == 2 ? 16 : 12;
  // With less, Adam turns rounding errors of 2e-7 into 1e-5 of a deep Llama's second gradient.
  if (trial.config.model.rotates()) trial.config.optimizer.epsilon = 3e-5;
  if (method == 1) trial.config.optimizer.kind = OptimizerConfig::Kind::muon;
  if (method == 2) add_adapters(trial.config.model);
  trial.config.train.z_loss = 0.01 * z_loss;
  trial.config.model.tie_embeddings = tied == 1;
  trial.config.document_mask = mask == 1;
  trial.config.has_conversations = mask == 2;
  trial.config.train.micro_batch = 1 + micro_batch;
  trial.config.parallel = {
      .layout = {1 << tensor, 1 + pipeline, 1 + data, 1 + context, expert == 2 ? 1 + data : 1},
      .schedule = ScheduleKind(schedule),
      .chunks = ScheduleKind(schedule) == ScheduleKind::interleaved && pipeline > 0 ? 2 : 1,
      .sequence_parallel = sequence == 1,
      .zero = zero,
      .recompute = Recompute(recompute),
      .overlap = overlap == 1};
  return trial;
}

// A pair of options counts only where both take effect: ZeRO needs data ranks, and so on.
std::set<std::array<int, 4>> pairs_in(const Choice& choice) {
  constexpr Choice needs_ranks_of = {-1, -1, -1, 1, 0, 2, -1, 2, -1, -1, -1, -1, -1, -1, -1, -1, 2};
  const auto counts = [&](int option, int other) {
    const int axis = needs_ranks_of[option];
    return axis < 0 || axis == other || choice[axis] > 0;
  };
  std::set<std::array<int, 4>> pairs;
  for (int a = 0; a < std::ssize(choice); ++a) {
    for (int b = 0; b < a; ++b) {
      if (counts(a, b) && counts(b, a)) pairs.insert({a, choice[a], b, choice[b]});
    }
  }
  return pairs;
}

// Seeded draws, kept while they bring a new pair, until every pair of values has been met.
std::vector<Choice> draws_covering_all_pairs() {
  size_t all_pairs = 0;
  for (size_t a = 0; a < option_sizes.size(); ++a) {
    for (size_t b = 0; b < a; ++b)
      all_pairs += static_cast<size_t>(option_sizes[a] * option_sizes[b]);
  }
  std::set<std::array<int, 4>> covered;
  std::vector<Choice> kept;
  for (uint64_t draw = 0; covered.size() < all_pairs; ++draw) {
    Choice choice;
    for (size_t i = 0; i < choice.size(); ++i) {
      choice[i] = static_cast<int>(random_bits(draw, i) % option_sizes[i]);
    }
    const size_t before = covered.size();
    covered.merge(pairs_in(choice));
    if (covered.size() > before) kept.push_back(choice);
  }
  return kept;
}

constexpr int pair_test_parts = 4;
class EveryPairOfOptions : public ::testing::TestWithParam<int> {};

TEST_P(EveryPairOfOptions, MatchesOneRank) {
  ASSERT_EQ(option_sizes[11], family_names().size());
  const std::vector<Choice> draws = draws_covering_all_pairs();
  for (size_t i = GetParam(); i < draws.size(); i += pair_test_parts) {
    Trial trial = trial_of(draws[i]);
    trial.config.seed = i;
    expect_like_one_rank(trial);
  }
}

INSTANTIATE_TEST_SUITE_P(Part, EveryPairOfOptions, ::testing::Range(0, pair_test_parts));

class EqualBits : public ::testing::TestWithParam<int> {};

TEST_P(EqualBits, AcrossRerunsDepthsSchedulesAndRecomputation) {
  const int zero = GetParam() / 2 % 4;
  Trial base;
  if (GetParam() >= 8) {
    set_family(base.config.model, "llama");
    base.config.model.block.attention.kv_heads = 2;
    base.config.model.tie_embeddings = zero % 2 == 1;
  }
  if (GetParam() >= 16) {
    set_family(base.config.model, std::array{"olmo2", "gpt_neox", "gemma2", "gemma3_text"}[zero]);
    base.config.optimizer.kind = OptimizerConfig::Kind::muon;
  }
  base.steps = 3;
  base.config.model.layers = 6;
  base.config.precision = GetParam() % 2 == 0 ? DType::fp32 : DType::bf16;
  base.config.parallel = {
      .layout = {2, 1, zero == 1 ? 3 : 2}, .sequence_parallel = zero >= 2, .zero = zero};
  const TrialResult expected = run_trial(base);

  using enum ScheduleKind;
  using enum Recompute;
  for (const auto& [pipeline, schedule, recompute] : {std::tuple(1, one_f_one_b, none),
                                                      {1, zero_bubble, full},
                                                      {2, gpipe, selective},
                                                      {3, one_f_one_b, full},
                                                      {2, interleaved, none},
                                                      {3, zero_bubble, selective}}) {
    Trial trial = base;
    ParallelConfig& parallel = trial.config.parallel;
    parallel.layout.pipeline = pipeline;
    parallel.schedule = schedule;
    parallel.chunks = schedule == interleaved ? 3 : 1;
    parallel.recompute = recompute;
    parallel.overlap = pipeline != 2;
    trial.validates_between_steps = pipeline == 3;
    SCOPED_TRACE(describe(trial.config));
    expect_equal_bits(run_trial(trial), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(FamilyZeroStageAndPrecision, EqualBits, ::testing::Range(0, 24));

TEST(Layouts, TiedCopiesStayEqualForTwentySteps) {
  Trial trial;
  trial.config.model.layers = 2;
  trial.config.parallel = {.layout = {1, 2, 2}, .zero = 1};
  trial.steps = 20;
  // run_trial compares the two stages' copies.
  expect_close_gradients(run_trial(trial).gradients, run_trial(on_one_rank(trial)).gradients);
}

TEST(Layouts, NormOfAllOnesIsTheRootOfTheParameterCount) {
  for (const Layout layout : {Layout{1, 1, 1}, {4, 1, 1}, {1, 3, 1}, {1, 1, 3}, {2, 2, 3}}) {
    for (const int zero : {0, 1, 3}) {
      Trial trial;
      trial.steps = 1;
      trial.config.parallel = {.layout = layout, .zero = zero};
      if (zero == 1) trial.config.model.block.attention.heads = 8;
      if (zero == 3) set_family(trial.config.model, "llama");
      trial.alter_gradients = [](Worker& worker, Stream& stream) {
        for (const Shard& shard : worker.store().shards()) {
          const Tensor live = shard.gradient.slice_rows(0, shard.rows.size());
          stream.upload(std::vector<float>(live.size() + 1, 1).data(), live);
        }
      };
      EXPECT_EQ(run_trial(trial).norms[0], std::sqrt(trial.config.model.parameters()))
          << describe(trial.config);
    }
  }
}

TEST(Layouts, OneRanksInfinityReachesEveryRanksNorm) {
  Trial trial;
  trial.steps = 1;
  trial.config.parallel = {.layout = {2, 2, 2}};
  trial.alter_gradients = [](Worker& worker, Stream& stream) {
    for (const Shard& shard : worker.store().shards()) {
      const Parameter& parameter = *shard.parameter;
      const bool is_chosen = parameter.spec.name == "blocks.4.mlp.up.weight" &&
                             parameter.first_row() > 0 && shard.rows.begin > 0;
      const float infinity = INFINITY;
      if (is_chosen) stream.upload(&infinity, shard.gradient.flat().slice_cols(3, 1));
    }
  };
  EXPECT_TRUE(std::isinf(run_trial(trial).norms[0]));
}

TEST(Layouts, AnySplitOfABatchGivesTheSameGradients) {
  for (const int micro_batch : {1, 2, 3, 4}) {
    Trial trial;
    trial.config.train.global_batch = 8;
    trial.config.train.micro_batch = micro_batch;
    expect_like_one_rank(trial);
  }
}

TEST(Layouts, RanksWithNoLearnedTokenOrOneOrMany) {
  for (const DType precision : {DType::fp32, DType::bf16}) {
    Trial trial;
    set_family(trial.config.model, "llama");
    if (precision == DType::bf16)
      add_adapters(trial.config.model, {"k_proj", "v_proj", "down_proj"});
    trial.config.has_conversations = true;
    trial.config.train.global_batch = 3;
    trial.config.train.micro_batch = 1;
    trial.config.parallel = {.layout = {2, 1, 3}, .zero = 2};
    const TrialResult expected = run_trial(on_one_rank(trial));
    trial.config.precision = precision;
    const TrialResult actual = run_trial(trial);
    if (precision == DType::fp32) expect_close(actual, expected, trial.lr);
    for (const auto& [name, values] : expected.gradients) {
      EXPECT_LE(distance(actual.gradients.at(name), values), 0.05 * norm_of(values)) << name;
    }
  }
}

TEST(Layouts, FewerMicroBatchesThanStages) {
  for (int batch = 1; batch <= 5; ++batch) {
    for (const auto schedule : {ScheduleKind::one_f_one_b, ScheduleKind::zero_bubble}) {
      Trial trial;
      trial.config.train.global_batch = batch;
      trial.config.parallel = {.layout = {1, 4, 1}, .schedule = schedule};
      expect_like_one_rank(trial);
    }
  }
}

TEST(Layouts, UnevenStagesRunEveryLayer) {
  for (const std::vector<int64_t>& counts : {std::vector<int64_t>{}, {1, 4}, {4, 1}}) {
    Trial trial;
    trial.config.parallel = {.layout = {1, 2, 1}, .stage_layers = counts};
    expect_like_one_rank(trial);
  }
}

TEST(Layouts, ZeroLogitsGiveTheLogOfAnOddVocabulary) {
  for (const int tensor : {1, 2, 4}) {
    Trial trial;
    trial.steps = 1;
    trial.config.model.vocab = 257;
    trial.config.parallel.layout.tensor = tensor;
    trial.initial = [](const std::string&, int64_t) { return 0.0F; };
    EXPECT_NEAR(run_trial(trial).losses[0], std::log(257), 1e-6);
  }
}

TEST(Layouts, SeveralLogitChunksAndThreads) {
  Trial trial;
  trial.config.model.layers = 1;
  trial.config.model.max_positions = trial.config.train.sequence_length = 350;
  trial.config.train.global_batch = trial.config.train.micro_batch = 3;
  trial.config.parallel = {.layout = {2, 1, 1}, .sequence_parallel = true, .threads = 2};
  Trial plain = on_one_rank(trial);
  plain.device = make_reference_device();
  plain.config.train.micro_batch = 1;
  expect_close(run_trial(trial), run_trial(plain), trial.lr);
}

TEST(Layouts, InitialWeightsDependOnlyOnTheSeed) {
  Trial trial;
  trial.steps = 0;
  trial.initial = nullptr;
  const Matrices weights = run_trial(trial).weights;
  trial.config.parallel = {.layout = {2, 2, 3}, .zero = 3};
  EXPECT_TRUE(run_trial(trial).weights == weights);
  trial.config.seed += 1;
  EXPECT_NE(run_trial(trial).weights.at("embedding.tokens"), weights.at("embedding.tokens"));

  for (const auto& [name, values] : weights) {
    const bool writes_residual = name.ends_with("out.weight") || name.ends_with("down.weight");
    double expected = writes_residual ? 0.1 / std::sqrt(2 * 5) : 0.1;
    if (name.ends_with("norm.weight")) expected = 1;
    if (name.ends_with("bias")) expected = 0;
    EXPECT_NEAR(norm_of(values) / std::sqrt(values.size()), expected, 0.1 * expected) << name;
  }
  EXPECT_NE(weights.at("blocks.0.mlp.up.weight"), weights.at("blocks.1.mlp.up.weight"));
}

TEST(Dropout, ChangesTrainingButNotScoring) {
  Trial trial;
  trial.lr = 0;
  trial.read = [](int, int64_t, Sample& sample) { sample = {std::vector<int32_t>(13, 5), {0}}; };
  const TrialResult dropped = run_trial(trial);
  trial.config.model.dropout = 0;
  const TrialResult plain = run_trial(trial);
  EXPECT_EQ(plain.losses[0], plain.losses[1]);
  EXPECT_NE(dropped.losses[0], dropped.losses[1]);  // each step has its own masks
  EXPECT_EQ(dropped.scores, plain.scores);
}

TEST(Bf16, GradientsAreCloseToThoseOfFp32) {
  for (const std::string& family : family_names()) {
    Trial trial;
    set_family(trial.config.model, family);
    // A QK norm makes the scores large, and few columns do not average out their rounding.
    if (trial.config.model.block.attention.qk_norm)
      trial.config.model.block.attention.head_size = 32;
    // Rounding may change a pick, and with it a token's whole gradient. So all experts are picked.
    ExpertConfig& experts = trial.config.model.block.mlp.experts;
    if (experts.count > 0) experts.per_token = experts.count;
    trial.config.parallel = {.layout = {2, 2, 2}};
    const Matrices expected = run_trial(on_one_rank(trial)).gradients;
    trial.config.precision = DType::bf16;
    for (const auto& [name, values] : run_trial(trial).gradients) {
      EXPECT_LE(distance(values, expected.at(name)), 0.05 * norm_of(expected.at(name))) << name;
    }
  }
}

// A product in int8 is off by about 1%, and a gradient has passed through a few dozen. A device
// without such products gives bf16's bits.
TEST(Int8, GradientsAreCloseToThoseOfBf16) {
  for (const char* family : {"gpt2", "llama", "mixtral"}) {
    Trial trial;
    set_family(trial.config.model, family);
    ExpertConfig& experts = trial.config.model.block.mlp.experts;
    experts.per_token = experts.count;
    trial.config.train.sequence_length = 16;
    trial.config.precision = DType::bf16;
    const Matrices expected = run_trial(on_one_rank(trial)).gradients;
    trial.config.precision = DType::int8;
    EXPECT_EQ(run_trial(on_one_rank(trial)).gradients != expected,
              runtime::make_cpu_device()->multiplies_in_int8());
    trial.config.parallel = {.layout = {2, 2, 2}};
    for (const auto& [name, values] : run_trial(trial).gradients) {
      EXPECT_LE(distance(values, expected.at(name)), 0.1 * norm_of(expected.at(name))) << name;
    }
  }
}

}  // namespace
}  // namespace triax::testing
