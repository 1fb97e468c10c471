// Takes the place of NVIDIA's header of this name, so that the host's compiler builds the kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <numbers>
#include <span>

#undef __shared__
#define __shared__ __thread
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

extern __thread uint3 threadIdx;
extern __thread uint3 blockIdx;
extern __thread uint3 blockDim;
extern __thread uint3 gridDim;

namespace triax::emulator {

// Each returns once all threads of the warp, or of the block, have made the same call.
std::span<const uint64_t, 32> sync_warp(unsigned mask, uint64_t value);
bool sync_block(bool vote);

cudaError_t allow_shared_memory(const void* kernel, int bytes);
// `arguments` is what `thread` reads. Its addresses are made ones that can be used.
cudaError_t start_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         std::span<std::byte> arguments, std::function<void()> thread);

}  // namespace triax::emulator

template <typename Argument>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Argument), cudaFuncAttribute, int bytes) {
  return triax::emulator::allow_shared_memory(reinterpret_cast<const void*>(kernel), bytes);
}

template <typename Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Argument),
                               const Argument& argument) {
  const auto copy = std::make_shared<Argument>(argument);
  return triax::emulator::start_kernel(*config, reinterpret_cast<const void*>(kernel),
                                       std::as_writable_bytes(std::span(copy.get(), 1)),
                                       [kernel, copy] { kernel(*copy); });
}

inline void __syncthreads() { triax::emulator::sync_block(false); }
inline int __syncthreads_or(bool vote) { return triax::emulator::sync_block(vote) ? 1 : 0; }

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const auto values = triax::emulator::sync_warp(mask, std::bit_cast<Bits>(value));
  return std::bit_cast<T>(static_cast<Bits>(values[threadIdx.x % 32 ^ step]));
}

inline uint32_t __ballot_sync(unsigned mask, bool vote) {
  const auto votes = triax::emulator::sync_warp(mask, vote ? 1 : 0);
  uint32_t bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= static_cast<uint32_t>(votes[lane]) << lane;
  return bits;
}

inline int __ffs(uint32_t bits) { return __builtin_ffs(static_cast<int>(bits)); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }

// As a GPU computes it, with the rounding of the product. glibc has a function of this name.
#define __expf(x) std::exp2((x) * std::numbers::log2e_v<float>)

// A GPU gives 0 for a finite quotient with so large a divisor.
inline float __fdividef(float x, float y) { return std::abs(y) > 0x1p126F ? x * 0 : x / y; }

inline void sincospif(float x, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(x * std::numbers::pi));
  *cosine = static_cast<float>(std::cos(x * std::numbers::pi));
}
