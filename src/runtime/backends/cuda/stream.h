// A CUDA stream behind the back-end interface.
#pragma once

#include <memory>

#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {

// `cudnn` may be null. Any thread may use the stream, whichever GPU it has selected.
std::unique_ptr<Stream> open_gpu_stream(int gpu, const CudnnPlugin* cudnn);

}  // namespace triax::runtime::cuda
