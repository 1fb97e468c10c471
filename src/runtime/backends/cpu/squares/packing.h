// Copies bf16 matrices into the squares that the tile instructions read.
//
// The result is a run of panels, each for 32 rows of a left operand or 32 columns of a right one,
// and each a run of squares along the depth. The edges are padded with zeros.
#pragma once

#include "base/tensor.h"
#include "runtime/backends/cpu/squares/square.h"

namespace triax::runtime::cpu::squares {

// `stored` is the operand before any transposition.
void pack_left(const Tensor& stored, bool transposed, Square* panels);
void pack_right(const Tensor& stored, bool transposed, Square* panels);

}  // namespace triax::runtime::cpu::squares
