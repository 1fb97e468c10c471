// What the libFuzzer targets share. A target may refuse its input with an InputError; any other
// exception, a failed `ensure` among them, is a finding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace triax::fuzzing {

inline int run(void (*target)(std::string_view), const uint8_t* data, size_t size) {
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const InputError& refusal) {
    ensure(*refusal.what() != '\0', "a refusal gives a reason");
  }
  return 0;
}

}  // namespace triax::fuzzing
