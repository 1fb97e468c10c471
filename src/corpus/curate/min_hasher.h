// Gives a document the keys by which its duplicates are found.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "corpus/curate/recipe.h"
#include "corpus/curate/words.h"

namespace triax::corpus::curate {

// The number of hash functions is a multiple of this.
constexpr int64_t minhash_block = 64;

// The inner loop of MinHash, on the best instruction set of the machine (minhash_kernel.cpp).
// minima[i] becomes the least of multipliers[i] * shingle + addends[i], modulo 2^32.
void find_minima(std::span<const uint32_t> shingles, const uint32_t* multipliers,
                 const uint32_t* addends, std::span<uint32_t> minima);

// A hash of the text in NFC, then a hash of each band of its MinHash signature.
inline int64_t keys_per_document(const DedupStage& stage) { return 1 + stage.bands; }

// For one thread.
class MinHasher {
 public:
  MinHasher(const DedupStage& stage, uint64_t seed);

  void append_keys(std::string_view text, std::vector<uint64_t>& keys);

 private:
  const DedupStage& stage_;
  std::vector<uint32_t> multipliers_;
  std::vector<uint32_t> addends_;
  std::vector<uint32_t> minima_;
  Words words_;
  std::vector<uint32_t> shingles_;
};

}  // namespace triax::corpus::curate
