// Packs whole conversations into samples. Stored runs rely on this exact packing and order.
//
// The conversations are taken from the longest down, and each goes into the fullest sample that
// still has room for it. The samples are the same in every epoch, and come in a new order.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/tokens/split.h"

namespace triax::corpus {

class Packing {
 public:
  // Of the conversations that start within `part`. One takes a position for each token but its
  // last.
  Packing(const Documents& conversations, const RangeSet& part, int64_t sequence_length);

  int64_t tokens() const { return tokens_; }
  int64_t samples() const { return std::ssize(samples_); }

  // Those that fit no sample are left out.
  int64_t too_long() const { return too_long_; }
  int64_t longest() const { return longest_; }  // in positions

  // As SampleOrder's, with a whole conversation in each piece.
  std::vector<Range> training_sample(uint64_t key, int64_t index) const;
  std::vector<Range> validation_sample(int64_t index) const;

 private:
  std::vector<std::vector<Range>> samples_;
  int64_t tokens_ = 0;
  int64_t too_long_ = 0;
  int64_t longest_ = 0;
};

}  // namespace triax::corpus
