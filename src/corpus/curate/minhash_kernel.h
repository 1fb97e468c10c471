// The inner loop of MinHash, on the best instruction set of the machine.
#pragma once

#include <cstdint>
#include <span>

namespace triax::corpus::curate {

// The number of hash functions is a multiple of this.
constexpr int64_t minhash_block = 64;

// minima[i] becomes the least of multipliers[i] * shingle + addends[i], modulo 2^32.
void find_minima(std::span<const uint32_t> shingles, const uint32_t* multipliers,
                 const uint32_t* addends, std::span<uint32_t> minima);

}  // namespace triax::corpus::curate
