// Matrix products by cuBLASLt, with any bias, residual or accumulation fused, and a plan kept for
// each shape.
#pragma once

#include <memory>

#include "runtime/backends/cuda/kernels/kernels.h"

namespace triax::runtime::cuda {

// For one stream, with its GPU selected.
class Products {
 public:
  // `processors` is how many multiprocessors it may count on, or 0 for all.
  explicit Products(int processors);
  ~Products();

  void enqueue(const Matmul& op, const Queue& queue);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace triax::runtime::cuda
