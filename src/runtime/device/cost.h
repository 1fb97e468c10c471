// The arithmetic and the memory traffic of an operation, for profiles and predictions.
#pragma once

#include <string_view>

#include "runtime/device/operations.h"

namespace triax::runtime {

struct Cost {
  std::string_view name;  // static text
  double flops = 0;       // of matrix products only; the other operations are bound by `bytes`
  double bytes = 0;       // every operand read or written once
};

// Attention without a last_key counts as causal, and its gradient as twice its forward pass: scores
// that a back end computes again are not useful work.
Cost cost_of(const Operation& operation);

}  // namespace triax::runtime
