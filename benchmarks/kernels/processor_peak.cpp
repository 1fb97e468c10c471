// Prints the rate of multiply-adds that never leave the registers, on all usable cores, as one line
// of JSON. It obeys TRIAX_MAX_ISA, and gives null for bf16 without instructions for it.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "base/machine.h"
#include "base/progress.h"
#include "runtime/backends/cpu/cpu.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace triax {
namespace {

// A loop gives the FLOPs that it did.
using Loop = double (*)();

constexpr int rounds = 1 << 16;
constexpr int chains = 12;  // of dependent instructions: enough to fill every pipeline

#ifdef __x86_64__
#define TRIAX_VECTOR_REGISTER "+v"
#else
#define TRIAX_VECTOR_REGISTER "+w"
#endif

// The empty assembly hides each sum from the compiler, which would else merge or drop the chains.
#define TRIAX_RUN_CHAINS(Vector, step)                          \
  Vector sums[chains] = {};                                     \
  for (int round = 0; round < rounds; ++round) {                \
    _Pragma("GCC unroll 12") for (int i = 0; i < chains; ++i) { \
      Vector sum = sums[i];                                     \
      sum = (step);                                             \
      asm volatile("" : TRIAX_VECTOR_REGISTER(sum));            \
      sums[i] = sum;                                            \
    }                                                           \
  }

constexpr double steps = double{rounds} * chains;

using FourFloats = float __attribute__((vector_size(16)));

double fp32_128_bits() {
  const FourFloats x = {0.5F, 0.5F, 0.5F, 0.5F};
#ifdef __aarch64__
  TRIAX_RUN_CHAINS(float32x4_t, vfmaq_f32(sum, x, x))
#else
  TRIAX_RUN_CHAINS(FourFloats, sum * x + x)
#endif
  return steps * 4 * 2;
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) double fp32_avx2() {
  const __m256 x = _mm256_set1_ps(0.5F);
  TRIAX_RUN_CHAINS(__m256, _mm256_fmadd_ps(x, x, sum))
  return steps * 8 * 2;
}

__attribute__((target("avx512f"))) double fp32_avx512() {
  const __m512 x = _mm512_set1_ps(0.5F);
  TRIAX_RUN_CHAINS(__m512, _mm512_fmadd_ps(x, x, sum))
  return steps * 16 * 2;
}

__attribute__((target("avx512f,avx512bw,avx512bf16"))) double bf16_avx512() {
  const __m512bh x = _mm512_cvtne2ps_pbh(_mm512_set1_ps(0.5F), _mm512_set1_ps(0.5F));
  TRIAX_RUN_CHAINS(__m512, _mm512_dpbf16_ps(sum, x, x))
  return steps * 32 * 2;
}

// The back end, which found the instructions, has asked Linux for permission to use them.
__attribute__((target("amx-tile,amx-bf16"))) double bf16_amx() {
  alignas(64) uint8_t configuration[64] = {1};  // palette 1
  for (int tile = 0; tile < 8; ++tile) {
    configuration[16 + 2 * tile] = 64;  // bytes in a row
    configuration[48 + tile] = 16;      // rows
  }
  asm volatile("" : : "r"(configuration) : "memory");  // GCC 12 thinks that only 8 bytes are read
  _tile_loadconfig(configuration);
  for (int round = 0; round < rounds; ++round) {
    _tile_dpbf16ps(0, 4, 6);
    _tile_dpbf16ps(1, 4, 7);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_release();
  return 4.0 * rounds * 16 * 16 * 32 * 2;
}
#endif

struct Loops {
  Loop fp32 = fp32_128_bits;
  Loop bf16 = nullptr;
};

Loops loops_for([[maybe_unused]] const std::string& instruction_set) {
#ifdef __x86_64__
  if (instruction_set == "amx") return {fp32_avx512, bf16_amx};
  if (instruction_set == "avx512_bf16") return {fp32_avx512, bf16_avx512};
  if (instruction_set == "avx512") return {fp32_avx512};
  if (instruction_set == "avx2") return {fp32_avx2};
#endif
  return {};
}

// The best of several short runs, since other programs can only slow one down.
double peak_gflops(Loop loop) {
  double best = 0;
  for (int run = 0; run < 8; ++run) {
    std::atomic<double> flops = 0;
    const Stopwatch elapsed;
    std::vector<std::jthread> threads(usable_cores());
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        while (elapsed.seconds() < 0.1) flops += loop();
      });
    }
    threads.clear();
    best = std::max(best, flops / elapsed.seconds() / 1e9);
  }
  return best;
}

}  // namespace
}  // namespace triax

int main() {
  try {
    const triax::Loops loops = triax::loops_for(triax::runtime::cpu_instruction_sets().front());
    const double fp32 = triax::peak_gflops(loops.fp32);
    const std::string bf16 =
        loops.bf16 != nullptr ? fmt::format("{:.1f}", triax::peak_gflops(loops.bf16)) : "null";
    fmt::print("{{\"fp32_gflops\": {:.1f}, \"bf16_gflops\": {}}}\n", fp32, bf16);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "processor_peak: %s\n", error.what());
    return 2;
  }
}
