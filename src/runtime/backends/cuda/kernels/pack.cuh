// Eight neighbouring values of a row, as fp32 in registers.
//
// A whole pack at an aligned address moves in 16-byte accesses, and any other value by value. The
// type is tested at run time: all threads take the same branch, and it halves the kernels.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cmath>

#include "base/tensor.h"

namespace triax::runtime::cuda {

constexpr int pack_size = 8;
constexpr float minus_infinity = -INFINITY;

struct Pack {
  float values[pack_size];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

// Calls body(0) to body(count - 1), unrolled so that arrays stay in registers.
template <int count = pack_size, typename Body>
__device__ __forceinline__ void unrolled(const Body& body) {
#pragma unroll
  for (int i = 0; i < count; ++i) body(i);
}

template <typename Function>
__device__ __forceinline__ Pack pack_of(const Function& value) {
  Pack pack;
  unrolled([&](int i) { pack[i] = value(i); });
  return pack;
}

template <typename T>
__device__ __forceinline__ T& at(const Tensor& tensor, int64_t row, int64_t col) {
  return reinterpret_cast<T*>(tensor.data)[row * tensor.stride + col];
}

__device__ __forceinline__ bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

// Columns past the tensor's last give `fill`. int32 values pass through bit for bit.
__device__ __forceinline__ Pack load(const Tensor& tensor, int64_t row, int64_t col,
                                     float fill = 0) {
  const int64_t left = tensor.cols - col;
  if (tensor.dtype == DType::bf16) {
    const uint16_t* from = &at<uint16_t>(tensor, row, col);
    if (left < pack_size || !is_aligned(from)) {
      return pack_of([&](int i) { return i < left ? __uint_as_float(from[i] * 0x10000U) : fill; });
    }
    const uint4 bits = *reinterpret_cast<const uint4*>(from);
    const uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
    return pack_of([&](int i) {
      return __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U);
    });
  }
  const float* from = &at<float>(tensor, row, col);
  if (left < pack_size || !is_aligned(from)) {
    return pack_of([&](int i) { return i < left ? from[i] : fill; });
  }
  const float4 low = reinterpret_cast<const float4*>(from)[0];
  const float4 high = reinterpret_cast<const float4*>(from)[1];
  return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
}

__device__ __forceinline__ Pack load_or_zero(const Tensor& optional, int64_t row, int64_t col) {
  return optional ? load(optional, row, col) : Pack{};
}

// Two values rounded to bf16, the first in the low half.
__device__ __forceinline__ uint32_t round_pair(float first, float second) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
  return pair.x | uint32_t{pair.y} << 16;
}

// Leaves out the columns past the tensor's last.
__device__ __forceinline__ void store(const Tensor& tensor, int64_t row, int64_t col,
                                      const Pack& pack) {
  const int64_t left = tensor.cols - col;
  if (tensor.dtype == DType::bf16) {
    uint16_t* to = &at<uint16_t>(tensor, row, col);
    uint32_t pairs[pack_size / 2];
    unrolled<pack_size / 2>([&](int i) { pairs[i] = round_pair(pack[2 * i], pack[2 * i + 1]); });
    if (left >= pack_size && is_aligned(to)) {
      *reinterpret_cast<uint4*>(to) = {pairs[0], pairs[1], pairs[2], pairs[3]};
      return;
    }
    unrolled([&](int i) {
      if (i < left) to[i] = static_cast<uint16_t>(pairs[i / 2] >> (i % 2 * 16));
    });
    return;
  }
  float* to = &at<float>(tensor, row, col);
  if (left >= pack_size && is_aligned(to)) {
    reinterpret_cast<float4*>(to)[0] = {pack[0], pack[1], pack[2], pack[3]};
    reinterpret_cast<float4*>(to)[1] = {pack[4], pack[5], pack[6], pack[7]};
    return;
  }
  unrolled([&](int i) {
    if (i < left) to[i] = pack[i];
  });
}

// What to subtract from values before exp, given their largest: -inf would make NaN of -inf.
__device__ __forceinline__ float shift_for(float largest) {
  return largest == minus_infinity ? 0 : largest;
}

}  // namespace triax::runtime::cuda
