// Products and attention with bf16 instructions, on operands packed in 32 × 32 blocks. Each runs on
// the calling thread, and its result for an element does not depend on how the caller cuts up the
// work.
#pragma once

#include <cstdint>

#include "runtime/backends/cpu/kernels.h"
#include "runtime/backends/cpu/query_block.h"

namespace triax::runtime::cpu::packed {

constexpr int64_t side = 32;  // of a packed block and of an accumulator tile
constexpr int64_t forward_block_queries = side;
constexpr int64_t backward_block_queries = 4 * side;
constexpr int64_t backward_tile_keys = 4 * side;

// The hardware unit that does the multiplications.
enum class Unit {
  tiles,    // AMX
  vectors,  // AVX-512 BF16
};

// These exist only on x86-64, so other code reaches them through a PackedKernels.
bool claim_tiles();  // whether the processor has AMX, and Linux lets this process use it
void multiply(Unit unit, const Matmul& op, Scratch& scratch);  // no size is 0
ForwardTask forward_pass(Unit unit, const Attention& op, BumpAllocator& memory);
BackwardTask backward_pass(Unit unit, const AttentionBackward& op, const Kernels& kernels,
                           BumpAllocator& memory);

struct PackedKernels {
  decltype(&packed::claim_tiles) claim_tiles;
  decltype(&packed::multiply) multiply;
  decltype(&packed::forward_pass) forward_pass;
  decltype(&packed::backward_pass) backward_pass;
};

}  // namespace triax::runtime::cpu::packed
