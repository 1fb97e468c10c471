// The tuned back end for x86-64 and Arm processors. docs/cpu-backend.md says how it works.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace triax::runtime {

// Those that this processor runs, best first, from amx or avx512_bf16, avx512, avx2, sse4, neon and
// portable. The environment variable TRIAX_MAX_ISA, read once, leaves out those above the one that
// it names. Throws InputError if it names none.
const std::vector<std::string>& cpu_instruction_sets();

// Computes with the best instruction set.
std::unique_ptr<Device> make_cpu_device();

// Lets tests and benchmarks take, on one processor, the paths that others choose. The name is one
// of cpu_instruction_sets().
std::unique_ptr<Device> make_cpu_device(const std::string& instruction_set);

}  // namespace triax::runtime
