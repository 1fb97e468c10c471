// Which transformer blocks each pipeline stage holds.
#pragma once

#include <vector>

#include "base/arithmetic.h"

namespace triax::model {

// Each stage gets at least one block, and the heaviest stage is as light as it can be, given that
// the last also has the output layer, which costs `head_cost` blocks. The stages before the last
// differ by at most one block. Spare blocks go to later stages, which hold fewer activations.
std::vector<Range> partition_layers(int layers, int stages, double head_cost);

}  // namespace triax::model
