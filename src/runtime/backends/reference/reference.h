// The back end that defines the results: plain loops in double precision on one thread. Tests hold
// every other back end to it.
#pragma once

#include <memory>

#include "runtime/device/device.h"

namespace triax::runtime {

std::unique_ptr<Device> make_reference_device();

}  // namespace triax::runtime
