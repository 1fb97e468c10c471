// Holds an operation's shapes and types to what operations.h states.
#pragma once

#include "device/operations.h"

namespace triax {

// Throws Error, naming the operation and the operand. It reads no tensor's contents.
void validate(const Operation& operation);

}  // namespace triax
