// Rectangles of named matrices: how a rank says which part of the model it holds.
#pragma once

#include <cstdint>
#include <string>

#include "base/arithmetic.h"
#include "base/tensor.h"

namespace triax {

struct Region {
  Range rows;
  Range cols;
};

struct TensorSlice {
  std::string name;
  int64_t rows = 0;  // of the whole matrix; a vector has one column
  int64_t cols = 0;
  Region region;
  Tensor values;  // a dense view of the region
};

}  // namespace triax
