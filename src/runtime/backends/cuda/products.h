// Matrix products by cuBLASLt, with the bias or the accumulation fused, and a plan kept for each
// shape.
#pragma once

#include <memory>

#include "runtime/backends/cuda/kernels/kernels.h"

namespace triax::runtime::cuda {

// For one stream, with its GPU selected.
class Products {
 public:
  Products();
  ~Products();

  void enqueue(const Matmul& op, const Queue& queue);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace triax::runtime::cuda
