// The values of the libraries' buffers, in either type.
#pragma once

#include <cstddef>

#include "base/dtype.h"

namespace triax::emulator {

struct Values {
  std::byte* data;
  bool is_bf16;

  float get(size_t index) const {
    return is_bf16 ? to_float(reinterpret_cast<Bf16*>(data)[index])
                   : reinterpret_cast<float*>(data)[index];
  }

  void set(size_t index, float value) const {
    if (is_bf16) {
      reinterpret_cast<Bf16*>(data)[index] = to_bf16(value);
    } else {
      reinterpret_cast<float*>(data)[index] = value;
    }
  }
};

}  // namespace triax::emulator
