// Which kernels an instruction set of the CPU back end has on this processor.
#pragma once

#include "runtime/backends/cpu/cpu.h"

namespace triax::testing {

inline bool uses_int16(const std::string& instruction_set) {
#ifdef __x86_64__
  if (instruction_set == "avx512") return __builtin_cpu_supports("avx512vnni") != 0;
#endif
  return instruction_set == "avx2" || instruction_set == "sse4";
}

}  // namespace triax::testing
