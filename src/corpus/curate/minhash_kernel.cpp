// Highway includes this file again for each instruction set.
#include "corpus/curate/min_hasher.h"

// The other targets add compile time and little speed, or have vectors that arrays cannot hold.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "corpus/curate/minhash_kernel.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h:
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace triax::corpus::curate::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Four vectors of functions stay in registers while all shingles pass.
void minima_by_vectors(std::span<const uint32_t> shingles, const uint32_t* multipliers,
                       const uint32_t* addends, std::span<uint32_t> minima) {
  const hn::ScalableTag<uint32_t> tag;
  const size_t lanes = hn::Lanes(tag);
  constexpr size_t vectors = 4;
  for (size_t first = 0; first < minima.size(); first += vectors * lanes) {
    hn::Vec<decltype(tag)> multiplier[vectors], addend[vectors], least[vectors];
    for (size_t i = 0; i < vectors; ++i) {
      multiplier[i] = hn::LoadU(tag, multipliers + first + i * lanes);
      addend[i] = hn::LoadU(tag, addends + first + i * lanes);
      least[i] = hn::Set(tag, UINT32_MAX);
    }
    for (const uint32_t shingle : shingles) {
      const auto value = hn::Set(tag, shingle);
#pragma GCC unroll 4
      for (size_t i = 0; i < vectors; ++i) {
        least[i] = hn::Min(least[i], hn::Add(hn::Mul(multiplier[i], value), addend[i]));
      }
    }
    for (size_t i = 0; i < vectors; ++i) hn::StoreU(least[i], tag, &minima[first + i * lanes]);
  }
}

}  // namespace triax::corpus::curate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace triax::corpus::curate {

HWY_EXPORT(minima_by_vectors);

void find_minima(std::span<const uint32_t> shingles, const uint32_t* multipliers,
                 const uint32_t* addends, std::span<uint32_t> minima) {
  HWY_DYNAMIC_DISPATCH(minima_by_vectors)(shingles, multipliers, addends, minima);
}

}  // namespace triax::corpus::curate
#endif
