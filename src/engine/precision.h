// What precision = "auto" means.
#pragma once

#include "comm/host.h"
#include "device/device.h"

namespace triax {

// Collective: bf16 if it is the faster type on every rank's device.
inline DType agree_on_precision(Group& world, const Device& device) {
  const double in_favour = sum_over(world, {device.prefers_bf16() ? 1.0 : 0.0})[0];
  return in_favour == world.size() ? DType::bf16 : DType::fp32;
}

}  // namespace triax
