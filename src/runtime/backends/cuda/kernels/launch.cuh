// Starting a kernel, and what the threads of a block do together.
//
// A kernel is a struct that holds its arguments and has a call operator. Grids and blocks have one
// dimension, blocks are whole warps, and all shared memory is dynamic.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "runtime/backends/cuda/kernels/kernels.h"
#include "runtime/backends/cuda/kernels/pack.cuh"
#include "runtime/backends/cuda/runtime.h"

namespace triax::runtime::cuda {

constexpr int warp_size = 32;
constexpr unsigned whole_warp = 0xffffffffU;
constexpr int most_threads = 256;

extern __shared__ float4 shared_memory[];

template <typename T>
__device__ __forceinline__ T* shared() {
  return reinterpret_cast<T*>(shared_memory);
}

// A kernel with larger blocks says so.
template <typename Kernel>
constexpr int threads_of = most_threads;
template <typename Kernel>
  requires(Kernel::widest_block > 0)
constexpr int threads_of<Kernel> = Kernel::widest_block;

// Without the second bound, the compiler spills registers to fit more blocks on a multiprocessor.
template <typename Kernel>
__global__ void __launch_bounds__(threads_of<Kernel>, 1)
    run_kernel(const __grid_constant__ Kernel kernel) {
  kernel();
}

struct Grid {
  int64_t blocks;
  int threads = most_threads;
  int shared_bytes = 0;
};

template <typename Kernel>
void launch(const Kernel& kernel, const Grid& grid, const Queue& queue) {
  static_assert(sizeof(Kernel) <= 4096, "the limit on a kernel's arguments");
  if (grid.blocks == 0) return;
  require(grid.blocks <= INT32_MAX, "an operation of at most 2^31 blocks");
  if (grid.shared_bytes > 48 << 10) {
    check(cudaFuncSetAttribute(run_kernel<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               grid.shared_bytes),
          "reserving shared memory for attention heads of this size");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = queue.stream;
  check(cudaLaunchKernelEx(&config, run_kernel<Kernel>, kernel), "starting a kernel");
}

struct Plus {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// A NaN is passed over, and shows in the sums that follow.
struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  __device__ int operator()(int a, int b) const { return a > b ? a : b; }
};

struct Smaller {
  __device__ int operator()(int a, int b) const { return a < b ? a : b; }
};

// Combines the values of each run of `lanes` threads, which all get the same bits.
template <int lanes = warp_size, typename T, typename Combine>
__device__ __forceinline__ T across_lanes(T value, const Combine& combine) {
#pragma unroll
  for (int step = lanes / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(whole_warp, value, step));
  }
  return value;
}

// The start of shared memory that `across_block` uses.
constexpr int block_reduction_bytes = 1024 / warp_size * sizeof(double);

template <typename T, typename Combine>
__device__ __forceinline__ T across_block(T value, const Combine& combine) {
  T* of_warp = shared<T>();
  value = across_lanes(value, combine);
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) {
    value = combine(value, of_warp[warp]);
  }
  __syncthreads();
  return value;
}

// A block for each row, with no more threads than the row has packs.
inline Grid block_per_row(const Tensor& rows, int widest = most_threads) {
  const int64_t threads = round_up(ceil_div(rows.cols, pack_size), warp_size);
  return {rows.rows, static_cast<int>(std::clamp<int64_t>(threads, warp_size, widest)),
          block_reduction_bytes};
}

// Calls body(col) for this thread's packs of its block's row.
template <typename Body>
__device__ __forceinline__ void for_own_packs(int64_t cols, const Body& body) {
  for (int64_t col = threadIdx.x * pack_size; col < cols; col += blockDim.x * pack_size) body(col);
}

}  // namespace triax::runtime::cuda
