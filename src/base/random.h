// Counter-based random numbers: a value is a pure function of a key and a position, so it does not
// depend on which rank or thread asks, or on what was asked before. Stored runs rely on these
// exact functions.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace triax {

// The finaliser of SplitMix64: a bijection in which every input bit affects every output bit.
constexpr uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

// The finaliser of MurmurHash3, for kernels, whose vector units lack a 64-bit product.
constexpr uint32_t mix32(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

// 64 random bits. They also serve as the key of an independent stream.
constexpr uint64_t random_bits(uint64_t key, uint64_t position) {
  return mix64(mix64(key) + (position + 1) * 0x9e3779b97f4a7c15ULL);
}

// The key of the stream that `purpose` names.
constexpr uint64_t derive_key(uint64_t key, std::string_view purpose) {
  for (const char letter : purpose) key = random_bits(key, static_cast<unsigned char>(letter));
  return key;
}

// In [0, 1).
constexpr double random_uniform(uint64_t key, uint64_t position) {
  return static_cast<double>(random_bits(key, position) >> 11) * 0x1p-53;
}

// Mean 0 and deviation 1, by the Box-Muller transform.
inline float random_normal(uint64_t key, uint64_t position) {
  const uint64_t bits = random_bits(key, position);
  const float radius = static_cast<float>((bits >> 32) + 1) * 0x1p-32F;
  const float turn = static_cast<float>(bits & 0xffffffU) * 0x1p-24F;
  return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
}

}  // namespace triax
