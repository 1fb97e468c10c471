// What precision = "auto" means.
#pragma once

#include "runtime/comm/host.h"
#include "runtime/device/device.h"

namespace triax::model {

// Collective: bf16 if it is the faster type on every rank's device.
inline DType agree_on_precision(runtime::Group& world, const runtime::Device& device) {
  const double in_favour = runtime::sum_over(world, {device.prefers_bf16() ? 1.0 : 0.0})[0];
  return in_favour == world.size() ? DType::bf16 : DType::fp32;
}

}  // namespace triax::model
