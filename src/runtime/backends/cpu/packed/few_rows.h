// Products of a few rows with bᵀ, as in decoding. b is read once, straight from memory. Each
// element adds the same terms in the same order as in a blocked product, and so has the same bits.
#pragma once

#include "runtime/backends/cpu/packed/kernels.h"

namespace triax::runtime::cpu::packed {

bool has_few_rows(Unit unit, const Matmul& op);
// For columns that `side` divides.
void multiply_few_rows(Unit unit, const Matmul& op, Scratch& scratch);

}  // namespace triax::runtime::cpu::packed
