// Each term of a prediction against its closed form, on a cluster where the other terms vanish.
#include <cmath>

#include "model/hf/model_of.h"
#include "runtime/backends/trace/trace.h"
#include "support/support.h"
#include "train/config/step_flops.h"
#include "train/loop/trial.h"
#include "train/plan/bounds.h"
#include "train/plan/cluster.h"
#include "train/plan/plan.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;
using namespace train;

constexpr double peak = 1e14;
constexpr double endless = 1e30;
constexpr double layers = 24;
constexpr double hidden = 1024;
constexpr double length = 512;
constexpr double activation_bytes = 2 * length * hidden;  // of one sequence in bf16

class Terms : public ::testing::Test {
 protected:
  // The vocabulary is so small that the stages cost the same.
  Terms() {
    config_.precision = DType::bf16;
    config_.model = model_of("gpt2", {.layers = 24,
                                      .hidden = 1024,
                                      .heads = 8,
                                      .kv_heads = 8,
                                      .mlp_hidden = 4096,
                                      .vocab = 8,
                                      .max_positions = 512});
    config_.train = {
        .length = {.count = 10}, .sequence_length = 512, .global_batch = 16, .micro_batch = 1};
  }

  StepTime step() const {
    return StepModel(config_, cluster_, dry_run_).predict(config_.train.global_batch);
  }

  RunConfig config_;
  Cluster cluster_{.per_node = 4,
                   .memory = int64_t{1} << 40,
                   .memory_gb_per_s = endless,
                   .bf16_tflops = peak / 1e12,
                   .inside_node = {endless},
                   .between_nodes = {endless},
                   .products = {{1, 0.5}},
                   .attention_share = 0.25,
                   .memory_share = 1,
                   .link_share = 1};
  TraceDevice trace_{gpu_tuning};
  DryRun dry_run_ = dry_run_on(trace_);
};

void expect_within(double actual, double expected, double share) {
  EXPECT_NEAR(actual, expected, share * expected);
}

TEST_F(Terms, ComputeIsFlopsOverTheirRates) {
  const double tokens = 16 * length;
  const double products =
      72 * layers * hidden * hidden + 6 * hidden * 64;  // the vocabulary is padded
  const double attention = 6 * layers * hidden * (length + 1);
  expect_within(step().total(), tokens * (products / 0.5 + attention / 0.25) / peak, 1e-9);

  cluster_.fused_attention = false;
  expect_within(step().total(), tokens * (products + 12 * layers * hidden * length) / 0.5 / peak,
                1e-9);
}

TEST_F(Terms, AWindowSavesTheScoresOutsideIt) {
  const double whole = step().total();
  config_.model.block.attention.window = length / 2;
  config_.model.block.attention.window_pattern = "SL";
  const double hidden_pairs = 16 * (length / 2.0) * (length / 2.0 + 1) / 2;
  expect_within(whole - step().total(), 12 * hidden * hidden_pairs * layers / 2 / 0.25 / peak,
                1e-6);
}

// Five iterations of three products, on four square matrices and two that are four times as long.
TEST_F(Terms, DataRanksShareMuonsIterations) {
  const double flops = 5 * layers * (4 * 6 + 2 * 18) * std::pow(hidden, 3);
  for (const int ranks : {1, 2}) {
    config_.parallel.layout.data = ranks;
    config_.optimizer.kind = OptimizerConfig::Kind::adamw;
    const double adamw = step().compute;
    config_.optimizer.kind = OptimizerConfig::Kind::muon;
    expect_within(step().compute - adamw, flops / ranks / 0.5 / peak, 1e-6);
  }
}

TEST_F(Terms, AttentionThatCudnnRefusesRunsWithoutTensorCores) {
  cluster_.fp32_tflops = 4;
  const double flops = 16 * length * 6 * layers * hidden * (length + 1);
  const double others = step().total() - flops / 0.25 / peak;
  config_.document_mask = true;
  expect_within(step().total(), others + flops / 0.25 / 4e12, 1e-9);
  cluster_.tiled_attention_tflops = 2;
  expect_within(step().total(), others + flops / 2e12, 1e-9);
  cluster_.has_gpus = false;
  expect_within(step().total(), others + flops / 0.25 / peak, 1e-9);
}

TEST_F(Terms, CudnnHasLimitsOfTypeAndShape) {
  const auto tiled_passes = [&](DType dtype, int64_t tokens, int64_t group, int64_t head_size) {
    const runtime::Attention op{.q = Tensor::dense(nullptr, dtype, tokens, group * head_size),
                                .k = Tensor::dense(nullptr, dtype, tokens, head_size),
                                .head_size = head_size};
    return std::pair(is_tiled_attention(cluster_, op),
                     is_tiled_attention(cluster_, AttentionBackward{op}));
  };
  EXPECT_EQ(tiled_passes(DType::bf16, 8192, 4, 128), std::pair(false, false));
  EXPECT_EQ(tiled_passes(DType::bf16, 8192, 8, 128), std::pair(false, false));
  EXPECT_EQ(tiled_passes(DType::bf16, 32768, 1, 64), std::pair(false, false));
  EXPECT_EQ(tiled_passes(DType::bf16, 512, 1, 256), std::pair(false, true));
  EXPECT_EQ(tiled_passes(DType::bf16, 510, 1, 64), std::pair(true, true));
  EXPECT_EQ(tiled_passes(DType::bf16, 512, 1, 100), std::pair(true, true));
  EXPECT_EQ(tiled_passes(DType::fp32, 512, 1, 64), std::pair(true, true));
}

TEST(ClusterFiles, ReadBackAsTheyWereWritten) {
  const std::string text = cluster_toml({.name = "mine",
                                         .has_gpus = false,
                                         .memory = 1000,
                                         .memory_gb_per_s = 10,
                                         .fp32_tflops = 2,
                                         .inside_node = {5, 3},
                                         .between_nodes = {1},
                                         .products = {{100, 0.25}},
                                         .link_share = 0.5,
                                         .stacks = {{"slow", 2}}});
  const Cluster cluster = read_cluster(Config::parse(text, "written", {}));
  EXPECT_EQ(cluster.name, "mine");
  EXPECT_FALSE(cluster.has_gpus);
  EXPECT_EQ(cluster.peak_flops(DType::fp32), 2e12);
  EXPECT_EQ(cluster.peak_flops(DType::bf16), 0);
  EXPECT_EQ(cluster.link(true).bytes_per_second, 2.5e9);
  EXPECT_EQ(cluster.products.at(0).share, 0.25);
  EXPECT_EQ(cluster.stacks.at(0).slowdown, 2);
}

TEST_F(Terms, FlopsAreThePapers) {
  config_.model.vocab = 51200;
  config_.parallel.recompute = Recompute::full;
  expect_within(step_flops(config_, true),
                96 * 16 * length * layers * hidden * hidden *
                    (1 + length / (6 * hidden) + 51200 / (16 * layers * hidden)),
                1e-12);
  EXPECT_NEAR(step_flops(config_, false) / step_flops(config_, true), 0.78, 0.01);
}

TEST_F(Terms, EfficiencyFollowsTheProductsSize) {
  cluster_.products = {{100, 0.2}, {10'000, 0.8}};
  EXPECT_EQ(product_share(cluster_, 10), 0.2);
  EXPECT_NEAR(product_share(cluster_, 1000), 0.5, 1e-12);
  EXPECT_EQ(product_share(cluster_, 1e6), 0.8);
  const Tensor square = Tensor::dense(nullptr, DType::bf16, 1000, 1000);
  expect_within(operation_seconds(cluster_, Matmul{square, square, square}), 2e9 / 0.5 / peak,
                1e-9);

  cluster_.memory_gb_per_s = 1;
  cluster_.launch_microseconds = 1000;
  expect_within(operation_seconds(cluster_, Matmul{square, square, square}), 7e-3, 1e-9);
  expect_within(operation_seconds(cluster_, Activation{square, square}), 5e-3, 1e-9);
}

TEST_F(Terms, TheBubbleIsThatOfEachSchedule) {
  const auto bubble = [&](ScheduleKind kind, int chunks) {
    config_.parallel = {.layout = {1, 4, 1}, .schedule = kind, .chunks = chunks};
    EXPECT_LT(step().communication, 1e-9 * step().compute);
    return step().bubble / step().compute;
  };
  expect_within(bubble(ScheduleKind::gpipe, 1), 3.0 / 16, 1e-3);
  expect_within(bubble(ScheduleKind::one_f_one_b, 1), 3.0 / 16, 1e-3);
  expect_within(bubble(ScheduleKind::interleaved, 3), 3.0 / 16 / 3, 1e-3);
  // ZB-H1 idles for (p - 1)(F + B - W). In units of h: F = 48h + 8s, B = 48h + 16s and W = 48h.
  expect_within(bubble(ScheduleKind::zero_bubble, 1),
                3.0 / 16 * (48 * hidden + 24 * length) / (144 * hidden + 24 * length), 1e-2);
}

TEST_F(Terms, TensorRanksReduceFourTimesInALayer) {
  cluster_.inside_node = {100};
  config_.parallel.layout = {4, 1, 1};
  const double all_reduce = 2 * 0.75 * activation_bytes / 1e11;
  expect_within(step().communication, 16 * (4 * layers + 2) * all_reduce, 1e-3);
  config_.parallel.recompute = Recompute::full;  // which repeats the attention's
  expect_within(step().communication, 16 * (5 * layers + 2) * all_reduce, 1e-3);
}

TEST_F(Terms, DataRanksMoveTheGradientsOverTheirNodesLinks) {
  cluster_.between_nodes = {10};
  const double once_round = 7.0 / 8 * static_cast<double>(config_.model.parameters()) / (4 * 1e10);
  config_.parallel = {.layout = {1, 1, 8}, .zero = 0, .overlap = false};
  expect_within(step().communication, (4 + 4) * once_round, 1e-3);
  config_.parallel.zero = 1;  // gradients in fp32 one way, and weights in bf16 back
  expect_within(step().communication, (4 + 2) * once_round, 1e-3);
  config_.parallel.zero = 3;  // for each of two micro-batches, and the weights twice
  const double waited = step().communication;
  expect_within(waited, 2 * (4 + 2 + 2) * once_round, 1e-2);

  config_.parallel.overlap = true;
  EXPECT_LT(step().communication, waited - 0.5 * step().compute);
  cluster_.overlaps = false;
  expect_within(step().communication, waited, 1e-9);
}

TEST_F(Terms, AMessageCarriesOneTensorRanksPart) {
  cluster_.between_nodes = {1, 100};
  config_.parallel.layout = {4, 3, 1};
  config_.model.tie_embeddings = false;
  config_.train.global_batch = 1;
  expect_within(step().communication, 2 * 2 * (1e-4 + activation_bytes / 4 / 1e9), 1e-9);
}

TEST_F(Terms, TheRunAddsUpItsRamp) {
  config_.train.batch_ramp = {.start = 4, .step = 4, .tokens = 12'000};
  const Plan plan = make_plan(config_, set_up_plan(config_, nullptr, nullptr, cluster_, dry_run_));
  ASSERT_LT(plan.end->tokens, 10 * 16 * length);
  expect_within(*plan.run_seconds, plan.end->tokens / plan.tokens_per_second(), 1e-9);
}

// With too little memory for the plainest layouts.
TEST_F(Terms, ExpertAndContextRanksPayForTheirExchanges) {
  cluster_.inside_node = {10};
  config_.parallel = {.layout = {.data = 4}, .zero = 0};
  const auto waiting = [&] { return trace_block(config_, cluster_, dry_run_).waiting; };
  config_.model.block.mlp.experts = {.count = 8, .per_token = 2};
  const double compute = step().compute;
  // Each of a token's two picks travels there and back in both passes, unless its expert is here.
  config_.parallel.layout.expert = 4;
  expect_within(waiting(), 4 * 2 * activation_bytes * 3 / 4 / 1e10, 1e-6);
  expect_within(step().compute, compute, 1e-9);
  // Queries, keys, values and the output, their gradients, and the output again.
  config_.parallel.layout = {.context = 4};
  expect_within(waiting(), 9 * activation_bytes / 4 * 3 / 4 / 1e10, 1e-6);
  expect_within(step().compute, compute, 1e-9);
}

TEST_F(Terms, TheSearchUsesExpertAndContextRanksWhereTheyAreNeeded) {
  cluster_.inside_node = cluster_.between_nodes = {100, 10};
  config_.model.layers = 1;
  const auto best = [&](int devices) {
    const PlanSetup setup = set_up_plan(config_, nullptr, nullptr, cluster_, dry_run_);
    return search_layouts(config_, devices, setup).best.config.parallel.layout;
  };
  config_.train.global_batch = 1;
  EXPECT_GT(best(8).context, 1);
  config_.train.global_batch = 16;
  config_.model.block.mlp.experts = {.count = 64};
  EXPECT_GT(best(8).expert, 1);
}

TEST_F(Terms, NoLayoutThatFitsBeatsTheSearch) {
  cluster_.memory = int64_t{900} << 20;
  cluster_.products = {{100, 0.2}, {2000, 0.8}};
  cluster_.inside_node = {100, 10};
  cluster_.between_nodes = {10, 10};
  cluster_.memory_gb_per_s = 1000;
  const PlanSetup setup = set_up_plan(config_, nullptr, nullptr, cluster_, dry_run_);
  const SearchResult found = search_layouts(config_, 8, setup);
  EXPECT_TRUE(std::ranges::is_sorted(found.layouts, {}, &RankedLayout::step_seconds));
  EXPECT_LE(found.best.fullest().reserved, cluster_.memory);

  int fitting = 0;
  for (uint64_t draw = 0; draw < 120; ++draw) {
    const auto pick = [&](int option, int count) {
      return static_cast<int>(random_bits(draw, option) % count);
    };
    const int tensor = 1 << pick(0, 3);
    const int pipeline = std::min(1 << pick(1, 4), 8 / tensor);
    const auto schedule = pipeline > 1 ? ScheduleKind(pick(2, 4)) : ScheduleKind::one_f_one_b;
    config_.parallel = {.layout = {tensor, pipeline, 8 / tensor / pipeline},
                        .schedule = schedule,
                        .chunks = schedule == ScheduleKind::interleaved ? 2 + pick(3, 2) : 1,
                        .sequence_parallel = pick(4, 2) == 1,
                        .zero = pick(5, 4),
                        .recompute = Recompute(pick(6, 3))};
    config_.train.micro_batch = 1 << pick(7, 2);
    const Plan plan = make_plan(config_, setup);
    EXPECT_LE(StepModel(config_, cluster_, dry_run_).least_seconds(16),
              plan.step.total() * (1 + 1e-9));
    EXPECT_LE(least_step_seconds(config_, trace_block(config_, cluster_, dry_run_)),
              plan.step.total())
        << describe(config_);
    EXPECT_LE(least_bytes(config_), plan.memory[0].reserved) << describe(config_);
    if (!plan.fits) continue;
    for (const RankedLayout& ranked : found.layouts) {
      const Layout& split = ranked.config.parallel.layout;
      if (split.tensor != tensor || split.pipeline != pipeline) continue;
      EXPECT_GE(plan.step.total(), ranked.step_seconds * (1 - 1e-9)) << describe(config_);
    }
    ++fitting;
    EXPECT_GE(plan.step.total(), found.best.step.total() * (1 - 1e-9)) << describe(config_);
  }
  EXPECT_GT(fitting, 5);
  EXPECT_LT(fitting, 115);
}

}  // namespace
}  // namespace triax::testing
