// The MLP's nonlinearities and the soft cap, with their slopes.
#pragma once

#include <numbers>

#include "runtime/backends/cuda/kernels/pack.cuh"
#include "runtime/device/operations.h"

namespace triax::runtime::cuda {

// Each nonlinearity is x times a distribution function.
struct Distribution {
  float share;
  float density;
};

__device__ __forceinline__ Distribution distribution(Nonlinearity function, float x) {
  constexpr float root_half = std::numbers::sqrt2 / 2;
  constexpr float peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  if (function == Nonlinearity::gelu_erf) {
    return {(1 + erff(root_half * x)) / 2, peak * __expf(-x * x / 2)};
  }
  // GELU's (1 + tanh(u)) / 2 is sigmoid(2u).
  const float linear = function == Nonlinearity::silu ? 1 : 4 * peak;
  const float cubic = function == Nonlinearity::silu ? 0 : 4 * peak * 0.044715F;
  const float sigmoid = __fdividef(1, 1 + __expf(-x * (linear + cubic * x * x)));
  return {sigmoid, sigmoid * (1 - sigmoid) * (linear + 3 * cubic * x * x)};
}

__device__ __forceinline__ Pack activated(Nonlinearity function, const Pack& x) {
  return pack_of([&](int i) { return x[i] * distribution(function, x[i]).share; });
}

__device__ __forceinline__ Pack activation_gradient(Nonlinearity function, const Pack& x,
                                                    const Pack& d_out) {
  return pack_of([&](int i) {
    const Distribution at_x = distribution(function, x[i]);
    return d_out[i] * (at_x.share + x[i] * at_x.density);
  });
}

// A cap of 0 is none.
__device__ __forceinline__ float soft_cap(float x, float cap) {
  return cap > 0 ? cap * tanhf(__fdividef(x, cap)) : x;
}

__device__ __forceinline__ float soft_cap_slope(float capped, float cap) {
  return cap > 0 ? 1 - __fdividef(capped * capped, cap * cap) : 1;
}

}  // namespace triax::runtime::cuda
