// A CUDA stream behind the back-end interface.
#pragma once

#include <memory>

#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {

struct Gpu {
  int index = 0;
  int processors = 0;  // multiprocessors
  DeviceTuning tuning;
  const CudnnPlugin* cudnn = nullptr;  // optional
};

// Any thread may use the stream, whichever GPU it has selected.
std::unique_ptr<Stream> open_gpu_stream(const Gpu& gpu);

}  // namespace triax::runtime::cuda
