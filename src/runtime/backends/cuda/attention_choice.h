// Gives attention to cuDNN where it applies, and to triax's own kernels otherwise.
#pragma once

#include <memory>

#include "runtime/backends/cuda/kernels/kernels.h"
#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {

// cuDNN's deterministic gradient stores the gradient of every score. Calls that would need more
// memory than this are split.
constexpr int64_t most_attention_workspace = int64_t{1} << 30;

// For one stream, with its GPU selected.
class AttentionChoice {
 public:
  // `cudnn` may be null.
  AttentionChoice(const CudnnPlugin* cudnn, int gpu) : cudnn_(cudnn), gpu_(gpu) {}

  void enqueue(const Attention& op, const Queue& queue);
  void enqueue(const AttentionBackward& op, const Queue& queue);

 private:
  template <typename Pass>
  void enqueue_plain(const Pass& op, const Queue& queue);

  const CudnnPlugin* cudnn_;
  int gpu_;
  std::unique_ptr<FusedAttention> fused_;
};

}  // namespace triax::runtime::cuda
