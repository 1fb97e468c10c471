// Holds an operation's shapes and types to what operations.h states.
#pragma once

#include "runtime/device/operations.h"

namespace triax::runtime {

// Throws Error, naming the operation and the operand. It reads no tensor's contents.
void validate(const Operation& operation);

}  // namespace triax::runtime
