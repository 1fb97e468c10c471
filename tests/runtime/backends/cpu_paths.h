// Every path of the CPU back end that this processor can run.
#pragma once

#include "runtime/backends/cpu/cpu.h"

namespace triax::testing {

inline bool uses_int16(const runtime::CpuPath& path) {
  return path.instruction_set == "avx2" || path.instruction_set == "sse4";
}

inline std::vector<runtime::CpuPath> all_paths() {
  std::vector<runtime::CpuPath> paths;
  for (const std::string& name : runtime::cpu_instruction_sets()) {
    if (name == runtime::cpu_instruction_sets().front() || name == "avx512_bf16") {
      paths.push_back({name, true});
    }
    paths.push_back({name, false});
  }
  return paths;
}

}  // namespace triax::testing
