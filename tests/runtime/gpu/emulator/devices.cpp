// The runtime's calls about GPUs and errors.
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "runtime/gpu/emulator/emulator.h"

namespace triax::emulator {
namespace {

thread_local int selected = 0;
std::array<std::array<std::atomic<bool>, most_gpus>, most_gpus> peers;

const std::vector<int>& architectures() {
  static const std::vector<int> all = [] {
    const char* setting = std::getenv("TRIAX_EMULATED_GPUS");
    std::istringstream list(setting != nullptr ? setting : "90");
    std::vector<int> numbers;
    for (std::string item; std::getline(list, item, ',');) numbers.push_back(std::stoi(item));
    rule(numbers.size() <= most_gpus, "the emulator has at most eight GPUs");
    return numbers;
  }();
  return all;
}

bool exists(int gpu) { return gpu >= 0 && gpu < std::ssize(architectures()); }

}  // namespace

void rule(bool holds, const char* text) {
  if (holds) return;
  std::fprintf(stderr, "emulator: a rule is broken: %s\n", text);
  std::abort();
}

bool has_fault(std::string_view name) {
  const char* setting = std::getenv("TRIAX_EMULATED_FAULT");
  return setting != nullptr && name == setting;
}

int selected_gpu() { return selected; }
int architecture_of(int gpu) { return architectures().at(gpu); }
int shared_memory_of(int gpu) {
  const int architecture = architecture_of(gpu);
  return (architecture == 90 || architecture == 100 ? 227 : (architecture == 80 ? 163 : 99)) << 10;
}
bool can_reach(int gpu, int owner) { return gpu == owner || peers[gpu][owner]; }

}  // namespace triax::emulator

namespace emulator = triax::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(emulator::architectures().size());
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int gpu) {
  if (!emulator::exists(gpu)) return cudaErrorInvalidDevice;
  emulator::selected = gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  if (!emulator::exists(gpu)) return cudaErrorInvalidDevice;
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "emulated GPU");
  properties->major = emulator::architecture_of(gpu) / 10;
  properties->minor = emulator::architecture_of(gpu) % 10;
  properties->multiProcessorCount = emulator::multiprocessors;
  properties->sharedMemPerBlockOptin = emulator::shared_memory_of(gpu);
  properties->totalGlobalMem = emulator::gpu_bytes;
  properties->uuid.bytes[0] = static_cast<char>(gpu);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int gpu, int peer) {
  *can = gpu != peer && emulator::architecture_of(gpu) == emulator::architecture_of(peer) ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  emulator::rule(flags == 0, "the flags of peer access are 0");
  const bool was_enabled = emulator::peers[emulator::selected][peer].exchange(true);
  return was_enabled ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
