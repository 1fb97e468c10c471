// Runs an operation that was made in host memory on any device.
#pragma once

#include "device/device.h"
#include "doctor/operands.h"

namespace triax {

// Copies all of `operands`, margins included, to the device, runs the operation there, and copies
// them back.
void run_mirrored(const Operation& operation, Operands& operands, Device& device, Stream& stream);

}  // namespace triax
