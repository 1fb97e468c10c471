// The back end that defines the results: plain loops in double precision on one thread. Tests hold
// every other back end to it.
#pragma once

#include <memory>

#include "device/device.h"

namespace triax {

std::unique_ptr<Device> make_reference_device();

}  // namespace triax
