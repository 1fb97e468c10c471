// What the layers above a back end need to know in order to reach its speed.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"

namespace triax::runtime {

// One call of attention's gradient.
struct AttentionLoad {
  int64_t length = 0;  // of a sequence
  int64_t heads = 0;   // over all sequences
  int64_t head_size = 0;
};

struct DeviceTuning {
  int64_t ample_tokens = 4096;      // a larger micro-batch is no faster
  int64_t logit_rows = 512;         // logits are computed for at least this many tokens at a time
  int64_t vocabulary_unit = 1;      // a table of tokens has rows of zeros up to a multiple of this
  int64_t piece_bytes = 512 << 10;  // that thread ranks sum at once, and copy while it is cached
  int64_t widest_head = INT64_MAX;
  bool fuses = false;            // whether it takes the fused forms of operations
  bool fuses_documents = false;  // whether cuDNN has its attention under document masks

  // A GPU's stream has working memory outside the rank's reserved block.
  int64_t least_scratch = 0;
  int64_t scratch_per_score = 0;  // of attention's gradient

  // What cuDNN may use for one call: all heads up to 1 GiB, and one head whatever it takes.
  constexpr int64_t attention_workspace(const AttentionLoad& load) const {
    const int64_t length = round_up(load.length, 128);
    const int64_t head = length * (scratch_per_score * length + 16 * load.head_size) + (1 << 20);
    return head * std::clamp<int64_t>((1 << 30) / head, 1, std::max<int64_t>(load.heads, 1));
  }

  constexpr int64_t scratch_bytes(const AttentionLoad& load) const {
    if (least_scratch == 0 || load.length == 0) return least_scratch;
    const int64_t staged = load.length * (12 * load.head_size + 4 * load.heads);
    return least_scratch + attention_workspace(load) + staged;
  }
};

// Tensor cores need sizes that are multiples of 16 bytes, which GPT-2's 50,257 tokens are not.
// cuDNN's deterministic gradient stores each score's gradient in bf16.
constexpr DeviceTuning gpu_tuning{.ample_tokens = 32768,
                                  .logit_rows = 8192,
                                  .vocabulary_unit = 64,
                                  .piece_bytes = int64_t{1} << 50,
                                  .widest_head = 256,
                                  .fuses = true,
                                  .least_scratch = 64 << 20,
                                  .scratch_per_score = 2};

// `architecture` is 90 for compute capability 9.0.
constexpr DeviceTuning tuning_of_gpu(int architecture) {
  DeviceTuning tuning = gpu_tuning;
  tuning.fuses_documents = architecture / 10 == 9 || architecture / 10 == 10;
  if (architecture / 10 == 10) tuning.scratch_per_score = 0;
  return tuning;
}

}  // namespace triax::runtime
