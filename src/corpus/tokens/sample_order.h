// Which tokens make up each sample, as a pure function of a key and an index: there is no table,
// and a sample looks at about a thousand documents. Stored runs rely on this exact order.
//
// An epoch reads its part of the source as a ring, from a random place on, in blocks of whole
// samples. In each block the documents are shuffled, except for the two that its edges cut; these
// stay at the edges, so a document is only ever broken where a sample ends. One permutation then
// shuffles the samples of all blocks.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/tokens/split.h"

namespace triax::corpus {

class SampleOrder {
 public:
  // Samples come from `part` of `documents`, which must outlive the order.
  SampleOrder(const Documents& documents, RangeSet part, int64_t sequence_length);

  int64_t tokens() const { return tokens_before_.back(); }

  // In one epoch. Neighbours share a token, and fewer than sequence_length tokens are left over.
  int64_t samples() const { return samples_; }

  // The sequence_length + 1 tokens of a sample, one piece for each document. Epochs follow each
  // other without end.
  std::vector<Range> training_sample(uint64_t key, int64_t index) const;

  // The same for the part cut into samples as it lies, visited in one fixed shuffled order.
  std::vector<Range> validation_sample(int64_t index) const;

 private:
  std::vector<Range> cut_ring(int64_t start, int64_t length) const;

  const Documents* documents_;
  RangeSet part_;
  std::vector<int64_t> tokens_before_;  // each range of the part, and then its end
  int64_t sequence_length_;
  int64_t samples_;
  int64_t block_samples_;
};

}  // namespace triax::corpus
