// The back end that defines the results: plain loops in double precision on one thread. Tests hold
// every other back end to it.
#pragma once

#include <memory>

#include "runtime/device/device.h"

namespace triax::runtime {

std::unique_ptr<Device> make_reference_device();

// One element of a tensor in host memory.
float value_at(const Tensor& tensor, int64_t row, int64_t col);
void set_value(const Tensor& tensor, int64_t row, int64_t col, float value);

}  // namespace triax::runtime
