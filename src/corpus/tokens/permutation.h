// A keyed shuffle of 0, 1, ..., size - 1 that stores nothing. Stored runs rely on this exact
// function.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/random.h"

namespace triax::corpus {

// A Feistel network permutes the numbers below a power of four. Applying it until the result is
// below `size` again permutes those: on average within four times, unless `size` is below 16.
constexpr int64_t permute(uint64_t key, int64_t size, int64_t index) {
  constexpr int rounds = 8;
  const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(size - 1)));
  const int half = std::max(3, (bits + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    uint64_t left = value >> half;
    uint64_t right = value & mask;
    for (int round = 0; round < rounds; ++round) {
      left = std::exchange(right, left ^ (random_bits(key, right * rounds + round) & mask));
    }
    value = left << half | right;
  } while (std::cmp_greater_equal(value, size));
  return static_cast<int64_t>(value);
}

}  // namespace triax::corpus
