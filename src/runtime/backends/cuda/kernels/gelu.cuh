// GELU in its tanh form, and its slope.
#pragma once

#include <numbers>

#include "runtime/backends/cuda/kernels/pack.cuh"

namespace triax::runtime::cuda {

__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

// (1 + tanh(u)) / 2 is sigmoid(2u).
constexpr float gelu_scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr float gelu_cubic = 0.044715F;

__device__ __forceinline__ float gelu_gate(float x) {
  return sigmoid(gelu_scale * x * (1 + gelu_cubic * x * x));
}

__device__ __forceinline__ Pack gelu_gradient(const Pack& x, const Pack& d_out) {
  return pack_of([&](int i) {
    const float gate = gelu_gate(x[i]);
    const float slope = gelu_scale * (1 + 3 * gelu_cubic * x[i] * x[i]);
    return d_out[i] * gate * (1 + x[i] * (1 - gate) * slope);
  });
}

}  // namespace triax::runtime::cuda
