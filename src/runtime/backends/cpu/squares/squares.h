// Products and attention with bf16 instructions, on operands packed as squares. Each runs on the
// calling thread, and its result for an element does not depend on how the caller cuts up the work.
#pragma once

#include <cstdint>

#include "runtime/backends/cpu/kernels.h"
#include "runtime/backends/cpu/query_block.h"

namespace triax::runtime::cpu::squares {

constexpr int64_t side = 32;  // of the squares that all work is cut into
constexpr int64_t forward_block_queries = side;
constexpr int64_t backward_block_queries = 4 * side;
constexpr int64_t backward_tile_keys = 4 * side;

// What multiplies.
enum class Unit {
  tiles,    // AMX
  vectors,  // AVX-512 BF16
};

// These exist only on x86-64, so other code reaches them through a SquareKernels.
void multiply(Unit unit, const Matmul& op, Scratch& scratch);  // no size is 0
ForwardTask forward_pass(Unit unit, const Attention& op, Carver& carver);
BackwardTask backward_pass(Unit unit, const AttentionBackward& op, const Kernels& kernels,
                           Carver& carver);

struct SquareKernels {
  decltype(&squares::multiply) multiply;
  decltype(&squares::forward_pass) forward_pass;
  decltype(&squares::backward_pass) backward_pass;
};

}  // namespace triax::runtime::cpu::squares
