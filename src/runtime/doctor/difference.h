// Whether a back end's results are the reference's, within a tolerance.
#pragma once

#include <optional>
#include <string>

#include "runtime/doctor/operands.h"

namespace triax::runtime {

// Errors as a share of the largest value in the tensor. A bf16 result may also round the other way.
struct Tolerance {
  double fp32;
  double bf16;
};

// Describes the first value that is off, or the first write outside a tensor. Every tensor is
// compared, so a changed input shows too.
std::optional<std::string> find_difference(const Operands& got, const Operands& wanted,
                                           Tolerance tolerance);

}  // namespace triax::runtime
