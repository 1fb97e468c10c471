#include "corpus/curate/min_hasher.h"

#include "base/hash.h"
#include "base/random.h"
#include "base/unicode.h"
#include "corpus/curate/work_file.h"

namespace triax::corpus::curate {

MinHasher::MinHasher(const DedupStage& stage, uint64_t seed)
    : stage_(stage), minima_(round_up(stage.bands * stage.rows, minhash_block)) {
  const uint64_t key = derive_key(seed, "minhash");
  for (size_t function = 0; function < minima_.size(); ++function) {
    const uint64_t bits = random_bits(key, function);
    multipliers_.push_back(bits >> 32 | 1);  // odd, which makes the function a permutation
    addends_.push_back(bits);
  }
}

void MinHasher::append_keys(std::string_view text, std::vector<uint64_t>& keys) {
  std::string storage;
  text = to_nfc(text, storage);
  keys.push_back(hash_bytes(text));
  if (stage_.bands == 0) return;
  list_shingles(text, stage_.ngram, words_, shingles_);
  find_minima(shingles_, multipliers_.data(), addends_.data(), minima_);
  for (int64_t band = 0; band < stage_.bands; ++band) {
    keys.push_back(hash_bytes(
        bytes_of<uint32_t>(std::span(minima_).subspan(band * stage_.rows, stage_.rows))));
  }
}

}  // namespace triax::corpus::curate
