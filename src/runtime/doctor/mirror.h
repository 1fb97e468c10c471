// Runs an operation that was made in host memory on any device.
#pragma once

#include <vector>

#include "runtime/device/device.h"
#include "runtime/doctor/operands.h"

namespace triax::runtime {

// Absent ones too.
std::vector<Tensor> tensors_of(Operation operation);

// Copies all of `operands`, margins included, to the device, runs the operation there, and copies
// them back.
void run_mirrored(const Operation& operation, Operands& operands, Device& device, Stream& stream);

}  // namespace triax::runtime
