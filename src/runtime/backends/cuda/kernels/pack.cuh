// Eight neighbouring values of a row, as fp32 in registers.
//
// A whole pack at an aligned address moves in 16-byte accesses, and any other value by value.
// `load` and `store` test the type and the address at run time. Where a thread needs several loads
// in flight, the host settles both, and chooses one of the readers at the end of this file.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <span>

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

__device__ __forceinline__ Pack widen(uint4 bits) {
  const uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
  return pack_of([&](int i) {
    return __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U);
  });
}

__device__ __forceinline__ Pack load_aligned(const float* from) {
  const float4 low = reinterpret_cast<const float4*>(from)[0];
  const float4 high = reinterpret_cast<const float4*>(from)[1];
  return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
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
    return widen(*reinterpret_cast<const uint4*>(from));
  }
  const float* from = &at<float>(tensor, row, col);
  if (left < pack_size || !is_aligned(from)) {
    return pack_of([&](int i) { return i < left ? from[i] : fill; });
  }
  return load_aligned(from);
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

// A reader fetches a pack, which does not wait for memory, and unpacks it later. An absent tensor
// gives zeros. `in_flight` is how many packs a thread should fetch before it unpacks any.
struct AnyReader {
  using Raw = Pack;
  static constexpr int in_flight = 1;
  __device__ static Raw fetch(const Tensor& in, int64_t row, int64_t col) {
    return load_or_zero(in, row, col);
  }
  __device__ static Pack unpack(const Raw& raw) { return raw; }
};

struct Fp32Reader : AnyReader {
  static constexpr int in_flight = 4;
  __device__ static Raw fetch(const Tensor& in, int64_t row, int64_t col) {
    return in ? load_aligned(&at<float>(in, row, col)) : Raw{};
  }
};

struct Bf16Reader {
  using Raw = uint4;
  static constexpr int in_flight = 6;
  __device__ static Raw fetch(const Tensor& in, int64_t row, int64_t col) {
    return in ? *reinterpret_cast<const Raw*>(&at<uint16_t>(in, row, col)) : Raw{};
  }
  __device__ static Pack unpack(const Raw& raw) { return widen(raw); }
};

// Calls `use` with the fastest reader that suits all of `inputs`.
template <typename Use>
void with_reader(std::span<const Tensor> inputs, const Use& use) {
  const auto all_are = [&](DType dtype) {
    return std::ranges::all_of(inputs, [&](const Tensor& in) {
      const auto starts = reinterpret_cast<uintptr_t>(in.data) | in.stride * size_of(dtype);
      return !in || (in.dtype == dtype && in.cols % pack_size == 0 && starts % 16 == 0);
    });
  };
  if (all_are(DType::bf16)) return use(Bf16Reader());
  if (all_are(DType::fp32)) return use(Fp32Reader());
  use(AnyReader());
}

// One pack of each of `count` tensors, on its way from memory.
template <typename Reader, int count>
struct Fetched {
  static constexpr int per_thread = Reader::in_flight > count ? Reader::in_flight / count : 1;

  typename Reader::Raw raw[count];

  __device__ void fetch(const Tensor (&in)[count], int64_t row, int64_t col) {
    unrolled<count>([&](int i) { raw[i] = Reader::fetch(in[i], row, col); });
  }
  __device__ Pack operator[](int index) const { return Reader::unpack(raw[index]); }
};

}  // namespace triax::runtime::cuda
