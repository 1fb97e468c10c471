// Reserved memory against the formulas of docs/layouts.md.
#include <fmt/core.h>

#include <array>

#include "model/hf/model_of.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/transports/threads/threads.h"
#include "support/support.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;
using namespace train;

RunConfig gpt2_xl() {
  RunConfig config;
  config.precision = DType::bf16;
  config.model = model_of("gpt2", {.layers = 48,
                                   .hidden = 1600,
                                   .heads = 25,
                                   .kv_heads = 25,
                                   .mlp_hidden = 6400,
                                   .vocab = 50257,
                                   .max_positions = 1024});
  config.train = {.sequence_length = 1024, .global_batch = 64, .micro_batch = 1};
  return config;
}

MemoryNeed need_of(const RunConfig& config, int stage = 0) {
  TraceDevice trace;
  const ParallelConfig& parallel = config.parallel;
  const int64_t batch =
      config.train.micro_batch * parallel.layout.data * 2 * parallel.layout.pipeline;
  return measure_rank(config, {.pipeline = stage}, {{batch}}, dry_run_on(trace));
}

// For one pipeline stage.
double formula_bytes(const RunConfig& config) {
  const ModelConfig& model = config.model;
  const ParallelConfig& parallel = config.parallel;
  const double t = parallel.layout.tensor;
  const double d = parallel.layout.data;
  const auto h = static_cast<double>(model.hidden);
  const auto table = static_cast<double>(model.vocab) * h / t;
  const bool bf16 = config.precision == DType::bf16;
  const double value = bf16 ? 2 : 4;
  const std::array per_parameter = bf16 ? std::array{18.0, 6 + 12 / d, 2 + 16 / d, 18 / d}
                                        : std::array{16.0, 8 + 8 / d, 4 + 12 / d, 16 / d};
  const double state = per_parameter[parallel.zero] * static_cast<double>(model.parameters()) / t +
                       (model.tie_embeddings ? 4 * table / (parallel.zero >= 2 ? d : 1) : 0);

  const double r = parallel.sequence_parallel ? t : 1;
  const double k = static_cast<double>(model.block.attention.kv_heads) /
                   static_cast<double>(model.block.attention.heads);
  const double f = static_cast<double>(model.block.mlp.width) / h;
  const double e = 1 + 2 * k + (model.family == "llama" ? 2 : 1) * f;
  const double whole_block = 4 / r + (e + 1 + f) / t;
  const double kept[] = {whole_block, 2 / r + (e + 1) / t, 1 / r};
  const double unit = value * h * static_cast<double>(config.train.micro_batch * 1024);
  const double saved =
      static_cast<double>(model.layers) * kept[static_cast<int>(parallel.recompute)];
  const double block_work = (whole_block + 3 + (1 + 2 * k + f) / t) * unit;
  const double output_work = 3 * unit + (bf16 ? 6 : 4) * 512 * table / h;
  const double two_layers = table + (e + 1 + f) * h * h / t;
  const double zero_work =
      ((parallel.zero >= 2 ? 4 : 0) + (parallel.zero == 3 ? value : 0)) * two_layers;
  return state + saved * unit + std::max(block_work, output_work) + zero_work;
}

void expect_the_formulas_hold(const ModelConfig& model) {
  for (int option = 0; option < 4 * 3 * 3 * 2 * 2; ++option) {
    RunConfig config = gpt2_xl();
    config.model = model;
    config.train.micro_batch = option / 36 % 2 == 0 ? 1 : 8;
    config.precision = option / 72 == 0 ? DType::bf16 : DType::fp32;
    const int tensor_mode = option / 12 % 3;
    config.parallel = {.layout = {tensor_mode == 0 ? 1 : 4, 1, 8},
                       .sequence_parallel = tensor_mode == 2,
                       .zero = option % 4,
                       .recompute = Recompute(option / 4 % 3)};
    const double expected = formula_bytes(config);
    EXPECT_NEAR(static_cast<double>(need_of(config).reserved), expected, 0.1 * expected)
        << describe(config);
  }
}

TEST(Memory, IsWithinATenthOfTheFormulas) {
  ModelConfig model = gpt2_xl().model;
  model.block.attention.heads = model.block.attention.kv_heads = 20;
  expect_the_formulas_hold(model);
}

TEST(Memory, IsWithinATenthOfTheFormulasForLlama3) {
  const ModelConfig model = model_of("llama", {.layers = 32,
                                               .hidden = 4096,
                                               .heads = 32,
                                               .kv_heads = 8,
                                               .mlp_hidden = 14336,
                                               .vocab = 128256,
                                               .max_positions = 8192,
                                               .tie_embeddings = false});
  EXPECT_EQ(model.parameters(), 8'030'261'248);  // the published count
  expect_the_formulas_hold(model);
}

TEST(Memory, EarlierStagesHoldMoreMicroBatches) {
  RunConfig config = gpt2_xl();
  config.parallel = {.layout = {1, 4, 1}, .stage_layers = {12, 12, 12, 12}};
  const double one_micro_batch = 12.0 * 16 * 2 * 1024 * 1600;
  for (int stage = 0; stage < 3; ++stage) {
    const double expected = (4 - stage) * one_micro_batch;
    EXPECT_NEAR(static_cast<double>(need_of(config, stage).activations()), expected,
                0.1 * expected);
  }
}

TEST(Memory, ZeroBubbleKeepsTheOperandsOfDelayedWeightGradients) {
  RunConfig config = gpt2_xl();
  config.parallel = {.layout = {1, 4, 1},
                     .schedule = ScheduleKind::zero_bubble,
                     .stage_layers = {12, 12, 12, 12},
                     .recompute = Recompute::full};
  const double expected = 3 * 12.0 * 16 * 2 * 1024 * 1600;
  EXPECT_NEAR(static_cast<double>(need_of(config, 2).activations()), expected, 0.1 * expected);
}

TEST(Memory, TheManualsTableForGpt2XlIsTrue) {
  const std::string manual = read_file(source_path("docs/layouts.md"));
  const ParallelConfig rows[] = {{.layout = {1, 1, 1}, .zero = 0},
                                 {.layout = {1, 1, 8}, .zero = 1},
                                 {.layout = {1, 1, 8}, .zero = 2},
                                 {.layout = {1, 1, 8}, .zero = 3},
                                 {.layout = {1, 1, 8}, .zero = 3, .recompute = Recompute::full},
                                 {.layout = {5, 1, 1}, .zero = 0},
                                 {.layout = {1, 4, 1}, .zero = 0},
                                 {.layout = {5, 4, 8}, .zero = 1},
                                 {.layout = {5, 4, 8}, .zero = 3, .recompute = Recompute::full}};
  for (const ParallelConfig& parallel : rows) {
    RunConfig config = gpt2_xl();
    config.parallel = parallel;
    const Layout& layout = parallel.layout;
    int64_t fullest = 0;
    for (int stage = 0; stage < layout.pipeline; ++stage) {
      fullest = std::max(fullest, need_of(config, stage).reserved);
    }
    const std::string row = fmt::format(
        "| {} × {} × {} | {} | {} | {:.2f} |", layout.tensor, layout.pipeline, layout.data,
        parallel.zero, recompute_names[static_cast<int>(parallel.recompute)], fullest / 1e9);
    EXPECT_TRUE(manual.find(row) != std::string::npos) << row;
  }
}

TEST(Memory, ARankOfThePapersModelFitsItsGpu) {
  RunConfig config = gpt2_xl();
  config.model = model_of("gpt2", {.layers = 105,
                                   .hidden = 20480,
                                   .heads = 128,
                                   .kv_heads = 128,
                                   .mlp_hidden = 81920,
                                   .vocab = 51200,
                                   .max_positions = 2048});
  config.train.sequence_length = 2048;
  config.parallel = {.layout = {8, 35, 8}, .recompute = Recompute::full};
  EXPECT_NEAR(static_cast<double>(config.model.parameters()), 529.6e9, 0.05e9);
  for (const int stage : {0, 17, 34}) EXPECT_LT(need_of(config, stage).reserved, 80e9);
}

Reservation plan_on_two_ranks(RunConfig config, int64_t free_bytes) {
  config.parallel.layout.data = 2;
  TraceDevice trace;
  Reservation reservation;
  run_thread_ranks(2, trace, 60, [&](Group& world) {
    Mesh mesh(world, config.parallel.layout);
    const Workload workload{.batch_sizes = {config.train.global_batch}, .saves_midway = true};
    const MemoryPool node{"local", "local", free_bytes};
    const Reservation own = plan_memory(config, workload, mesh, dry_run_on(trace), {node, node});
    if (world.rank() == 0) reservation = own;
  });
  return reservation;
}

TEST(Memory, TheMicroBatchIsChosenToFit) {
  RunConfig config = gpt2_xl();
  config.train.global_batch = 8;
  config.train.micro_batch = 0;
  const Reservation roomy = plan_on_two_ranks(config, int64_t{1} << 40);
  EXPECT_EQ(roomy.micro_batch, 4);
  EXPECT_TRUE(roomy.background_saves);

  const Reservation exact = plan_on_two_ranks(config, 2 * roomy.own.reserved);
  EXPECT_EQ(exact.micro_batch, 4);
  EXPECT_FALSE(exact.background_saves);
  EXPECT_EQ(plan_on_two_ranks(config, 2 * roomy.own.reserved - 1).micro_batch, 2);
}

TEST(Memory, EachGpuHoldsItsOwnRanksAndTheHostStagesTheSaves) {
  RunConfig config = gpt2_xl();
  config.parallel.layout.data = 2;
  config.train.micro_batch = 1;
  const MemoryNeed need = plan_on_two_ranks(config, int64_t{1} << 40).fullest;
  const auto plan = [&](int gpus, int64_t host_bytes) {
    TraceDevice trace;
    std::atomic<bool> in_background = false;
    run_thread_ranks(2, trace, 60, [&](Group& world) {
      Mesh mesh(world, config.parallel.layout);
      const std::string gpu = "GPU " + std::to_string(world.rank() % gpus);
      const Pools pools{{gpu, gpu, need.reserved}, {"local", "local", host_bytes}};
      const Workload workload{.batch_sizes = {config.train.global_batch}, .saves_midway = true};
      in_background =
          plan_memory(config, workload, mesh, dry_run_on(trace), pools).background_saves;
    });
    return in_background.load();
  };
  EXPECT_TRUE(plan(2, 3 * need.staging));
  EXPECT_FALSE(plan(2, need.staging));
  EXPECT_THAT(refusal([&] { plan(1, int64_t{1} << 40); }), HasSubstr("of memory on GPU 0"));
}

TEST(Memory, AJobThatCannotFitSaysWhatWouldHelp) {
  RunConfig config = gpt2_xl();
  config.train.micro_batch = 4;
  const std::string message = refusal([&] { plan_on_two_ranks(config, int64_t{16} << 30); });
  for (const char* part : {"needs at least 5", "16.0 GiB free", "a smaller train.micro_batch",
                           R"(recompute = "full")", "zero = 3"}) {
    EXPECT_THAT(message, HasSubstr(part));
  }
}

}  // namespace
}  // namespace triax::testing
