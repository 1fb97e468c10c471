// A stand-in for NVIDIA's runtime, cuBLASLt and NCCL that computes on the host. It keeps their
// documented rules, and ends the process where a caller breaks one. docs/gpus.md says what it can
// and cannot show.
//
// The environment sets it up:
//   TRIAX_EMULATED_GPUS   their architectures, such as "80,90"; by default one of 90
//   TRIAX_EMULATED_FAULT  "product" spoils a value of every product; "stall" and "network" make
//                         rank 1's twentieth NCCL call hang or fail; "hidden" keeps NCCL from
//                         connecting; "epilogue" and "odd" leave cuBLASLt without algorithms for a
//                         bias, and for sizes that are not multiples of 8
//   TRIAX_EMULATED_COUNTS if set, the process prints at its end how often the host waited,
//                         and names each limit on multiprocessors
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace triax::emulator {

constexpr int most_gpus = 8;
constexpr int multiprocessors = 132;
constexpr size_t gpu_bytes = size_t{16} << 30;

// Aborts, naming the rule, unless it holds.
void rule(bool holds, const char* text);

bool has_fault(std::string_view name);

// devices.cpp
int selected_gpu();
int architecture_of(int gpu);
int shared_memory_of(int gpu);  // the most bytes that a block may ask for
bool can_reach(int gpu, int owner);

// memory.cpp. The addresses that callers hold cannot be dereferenced, so a host that reads a GPU's
// memory crashes, as it would with a real one.
//
// Where the bytes really are, if it is a GPU's address; any other stays as it is.
void* translated(void* address);
// The same, for bytes that must lie in one allocation that the selected GPU can reach.
std::byte* reach(const void* address, size_t bytes);
size_t allocated_bytes(int gpu);

// streams.cpp. Each stream is a thread, which lags behind the host. It must be of the selected GPU.
void submit(cudaStream_t stream, std::function<void()> work);

}  // namespace triax::emulator
