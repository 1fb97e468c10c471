// A stream's working memory, for what an operation needs only while it runs.
#pragma once

#include <cuda_runtime_api.h>

#include "base/tensor.h"

namespace triax::runtime::cuda {

// It grows to the largest request, in the stream's order, so the host does not wait.
class Scratch {
 public:
  explicit Scratch(cudaStream_t stream) : stream_(stream) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Aligned to 256 bytes, and good for work that is queued before the next take. A take that is no
  // larger than an earlier one gives the same memory.
  std::byte* take(int64_t bytes);
  Tensor take_fp32(int64_t rows, int64_t cols) {
    return Tensor::dense(take(rows * cols * 4), DType::fp32, rows, cols);
  }

 private:
  cudaStream_t stream_;
  void* memory_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace triax::runtime::cuda
