// Copies bf16 matrices into the packed blocks that the microkernel reads.
//
// The result is a run of panels, each for 32 rows of a left operand or 32 columns of a right one,
// and each a run of blocks along the depth. The edges are padded with zeros.
#pragma once

#include "base/tensor.h"
#include "runtime/backends/cpu/packed/block.h"

namespace triax::runtime::cpu::packed {

// `stored` is the operand before any transposition.
void pack_left(const Tensor& stored, bool transposed, PackedBlock* panels);
void pack_right(const Tensor& stored, bool transposed, PackedBlock* panels);

}  // namespace triax::runtime::cpu::packed
