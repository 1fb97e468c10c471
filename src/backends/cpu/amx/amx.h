// Products and attention in bf16 on Intel's tile registers. Each runs on the calling thread, and
// its result for an element does not depend on how the caller cuts up the work.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels.h"
#include "backends/cpu/query_block.h"

namespace triax::cpu::amx {

constexpr int64_t side = 32;  // of the squares that all work is cut into
constexpr int64_t forward_block_queries = side;
constexpr int64_t backward_block_queries = 4 * side;
constexpr int64_t backward_tile_keys = 4 * side;

// These exist only on x86-64, so other code reaches them through a TileKernels.
void multiply(const Matmul& op, Scratch& scratch);  // no size is 0
ForwardTask forward_pass(const Attention& op, Carver& carver);
BackwardTask backward_pass(const AttentionBackward& op, const Kernels& kernels, Carver& carver);

struct TileKernels {
  decltype(&amx::multiply) multiply;
  decltype(&amx::forward_pass) forward_pass;
  decltype(&amx::backward_pass) backward_pass;
};

}  // namespace triax::cpu::amx
