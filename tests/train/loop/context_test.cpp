// Context parallelism.
#include <gtest/gtest.h>

#include "model/hf/model_of.h"
#include "runtime/backends/trace/trace.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace train;

TEST(Context, AnyNumberOfHeadsMayBeShared) {
  for (const auto& [heads, kv_heads, context] :
       {std::tuple(9, 3, 2), {9, 3, 4}, {10, 5, 3}, {6, 1, 4}, {2, 2, 6}, {8, 4, 2}}) {
    Trial trial;
    set_family(trial.config.model, "mistral");
    trial.config.model.layers = 2;
    model::AttentionConfig& attention = trial.config.model.block.attention;
    attention.heads = heads;
    attention.kv_heads = kv_heads;
    attention.head_size = 4;
    trial.config.optimizer.epsilon = 1e-5;
    trial.config.train.micro_batch = context == 4 ? 3 : 1;
    trial.config.parallel.layout.context = context;
    expect_like_one_rank(trial);
  }
}

TEST(Context, TwoRanksEachHaveLittleOverHalfOfTheActivations) {
  runtime::TraceDevice trace;
  for (const int64_t kv_heads : {1, 3, 12}) {
    RunConfig config{.precision = DType::bf16};
    config.model = model_of("llama", {4, 768, 12, kv_heads, 2048, 50'257, 2048});
    config.train = {.sequence_length = 2048, .global_batch = 2, .micro_batch = 1};
    const auto activations = [&] {
      return measure_rank(config, {}, {{2}}, dry_run_on(trace)).activations();
    };
    const int64_t alone = activations();
    config.parallel.layout.context = 2;
    EXPECT_LE(activations(), 0.55 * alone) << kv_heads;
  }
}

}  // namespace
}  // namespace triax::testing
