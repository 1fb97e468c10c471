// Gives attention to cuDNN where it applies, and to triax's own kernels otherwise.
#pragma once

#include <memory>

#include "runtime/backends/cuda/kernels/kernels.h"
#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {

// For one stream, with its GPU selected.
class AttentionChoice {
 public:
  // `cudnn` may be null.
  AttentionChoice(const CudnnPlugin* cudnn, int gpu, const DeviceTuning& tuning)
      : cudnn_(cudnn), gpu_(gpu), tuning_(tuning) {}

  void enqueue(const Attention& op, const Queue& queue);
  void enqueue(const AttentionBackward& op, const Queue& queue);

 private:
  bool gives_to_cudnn(const AttentionBackward& op, const Queue& queue);

  const CudnnPlugin* cudnn_;
  int gpu_;
  DeviceTuning tuning_;
  std::unique_ptr<FusedAttention> fused_;
};

}  // namespace triax::runtime::cuda
