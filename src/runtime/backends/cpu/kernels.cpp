// Highway includes this file again for each instruction set, and with it the *-inl.h files.
#include "runtime/backends/cpu/kernels.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#include "runtime/backends/cpu/blocking.h"

// The other targets add compile time and little speed, or have vectors that arrays cannot hold.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
// Highway 1.0 has no target with bf16 instructions, so this one stands for it.
#define HWY_WANT_AVX3_DL
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h:
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

// clang-format off: each of these uses the ones above it.
#include "runtime/backends/cpu/vectors-inl.h"
#include "runtime/backends/cpu/elementwise-inl.h"
#include "runtime/backends/cpu/activation-inl.h"
#include "runtime/backends/cpu/rotary-inl.h"
#include "runtime/backends/cpu/rows-inl.h"
#include "runtime/backends/cpu/product-inl.h"
#include "runtime/backends/cpu/int16_panels-inl.h"
#include "runtime/backends/cpu/int8_panels-inl.h"
#include "runtime/backends/cpu/int16_product-inl.h"
#include "runtime/backends/cpu/int16_few_rows-inl.h"
#include "runtime/backends/cpu/attention-inl.h"
// clang-format on

namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_AVX3_DL
[[maybe_unused]] constexpr const IntegerKernels* integer = nullptr;
#else
constexpr const IntegerKernels* integer = &integer_table;
#endif

constexpr Kernels table = {
    .tile_queries = std::max<int64_t>(32, micro_cols),
    .copy = copy,
    .transpose = transpose,
    .add_to = add_to,
    .sum = sum,
    .scaled_sum = scaled_sum,
    .activation = activation,
    .activation_backward = activation_backward,
    .soft_cap = soft_cap,
    .rotary = rotary,
    .add_branch = add_branch,
    .adamw = adamw,
    .norm = norm,
    .norm_backward = norm_backward,
    .mix_rows = mix_rows,
    .mix_rows_backward = mix_rows_backward,
    .loss_statistics = loss_statistics,
    .loss = loss,
    .arg_max = arg_max,
    .sum_of_squares = sum_of_squares,
    .multiply = multiply,
    .multiply_tiles = multiply_tiles,
    .softmax_tile = softmax_tile,
    .softmax_tile_backward = softmax_tile_backward,
    .scale_columns = scale_columns,
    .dot_rows = dot_rows,
    .attend_one = attend_one,
};

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace triax::runtime::cpu {

std::vector<KernelSet> runnable_kernels() {
  std::vector<KernelSet> sets;
  const int64_t supported = hwy::SupportedTargets();
#if HWY_TARGETS & HWY_AVX3
  if ((supported & HWY_AVX3) != 0) {
    // Without VNNI, 512 bits of int16 are no faster than fp32.
    const bool has_vnni = __builtin_cpu_supports("avx512vnni") != 0;
    const IntegerKernels* integer = has_vnni ? N_AVX3::integer : N_AVX2::integer;
    if (__builtin_cpu_supports("avx512bf16") != 0) {
      // Cooper Lake has bf16 without the rest of that target.
      const bool has_rest = (supported & HWY_AVX3_DL) != 0;
      sets.push_back({"avx512_bf16", has_rest ? &N_AVX3_DL::table : &N_AVX3::table, integer});
    }
    sets.push_back({"avx512", &N_AVX3::table, integer, has_vnni});
  }
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((supported & HWY_AVX2) != 0) sets.push_back({"avx2", &N_AVX2::table, N_AVX2::integer, true});
#endif
#if HWY_TARGETS & HWY_SSE4
  if ((supported & HWY_SSE4) != 0) sets.push_back({"sse4", &N_SSE4::table, N_SSE4::integer, true});
#endif
#if HWY_TARGETS & HWY_NEON
  if ((supported & HWY_NEON) != 0) sets.push_back({"neon", &N_NEON::table, N_NEON::integer});
#endif
  sets.push_back({"portable", &HWY_STATIC_DISPATCH(table), HWY_STATIC_DISPATCH(integer)});
  return sets;
}

}  // namespace triax::runtime::cpu
#endif
