#include "runtime/backends/cuda/scratch.h"

#include <utility>

#include "base/arithmetic.h"
#include "runtime/backends/cuda/runtime.h"

namespace triax::runtime::cuda {

Scratch::~Scratch() {
  if (memory_ != nullptr) cudaFreeAsync(memory_, stream_);
}

std::byte* Scratch::take(int64_t bytes) {
  if (bytes > bytes_) {
    if (std::exchange(bytes_, 0) > 0) {
      check(cudaFreeAsync(std::exchange(memory_, nullptr), stream_), "freeing working memory");
    }
    const int64_t size = round_up(bytes, 256);
    check(cudaMallocAsync(&memory_, size, stream_), "reserving working memory");
    bytes_ = size;
  }
  return static_cast<std::byte*>(memory_);
}

}  // namespace triax::runtime::cuda
