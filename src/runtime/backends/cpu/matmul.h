// Sends each matrix product to oneDNN or to our own kernels.
#pragma once

#include "runtime/backends/cpu/team.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

void multiply(Team& team, const Matmul& op);

// On the calling thread, for attention's tiles: `out` is fp32, b is not transposed, there is no
// bias, and all sizes are multiples of widest_vector.
void multiply_tiles(const Method& method, Worker& worker, const Matmul& op);

}  // namespace triax::runtime::cpu
