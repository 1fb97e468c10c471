// Linked in the place of the usual checks of an operation, which the other back ends' tests make.
#include "runtime/backends/validate/validate.h"
#include "runtime/doctor/operands.h"
#include "runtime/gpu/emulator/emulator.h"

// A kernel on the host could use the host's memory too, which one on a GPU cannot.
void triax::runtime::validate(const Operation& operation) {
  for (const Tensor& tensor : tensors_of(operation)) {
    if (tensor.size() == 0) continue;
    const int64_t values = (tensor.rows - 1) * tensor.stride + tensor.cols;
    emulator::reach(tensor.data, values * size_of(tensor.dtype));
  }
}
