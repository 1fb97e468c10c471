#include "corpus/tokens/sample_order.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "corpus/tokens/permutation.h"

namespace triax::corpus {
namespace {

// A sample costs one look at each document of its block. The limit in tokens bounds that cost where
// a source of mostly long documents has a stretch of tiny ones.
constexpr int64_t block_documents = 1024;
constexpr int64_t most_block_tokens = int64_t{1} << 21;
constexpr int64_t fewest_block_samples = 4;

int64_t block_samples(const Documents& documents, int64_t sequence_length) {
  const int64_t mean_length = ceil_div(documents.tokens(), std::max<int64_t>(documents.count(), 1));
  const int64_t tokens = std::min(block_documents * mean_length, most_block_tokens);
  return std::max(ceil_div(tokens, sequence_length), fewest_block_samples);
}

// Fisher and Yates's shuffle of all but the first and the last.
void shuffle_inner(uint64_t key, std::vector<Range>& pieces) {
  for (int64_t i = std::ssize(pieces) - 2; i > 1; --i) {
    std::swap(pieces[i], pieces[1 + random_bits(key, i) % static_cast<uint64_t>(i)]);
  }
}

// The tokens at `wanted` of the pieces laid end to end.
std::vector<Range> slice_pieces(const std::vector<Range>& pieces, Range wanted) {
  std::vector<Range> slices;
  int64_t offset = 0;
  for (const Range piece : pieces) {
    const Range overlap = intersect({offset, offset + piece.size()}, wanted);
    const int64_t shift = piece.begin - offset;
    if (!overlap.empty()) slices.push_back({overlap.begin + shift, overlap.end + shift});
    offset += piece.size();
  }
  return slices;
}

}  // namespace

SampleOrder::SampleOrder(const Documents& documents, RangeSet part, int64_t sequence_length)
    : documents_(&documents),
      part_(std::move(part)),
      tokens_before_{0},
      sequence_length_(sequence_length),
      samples_(std::max<int64_t>(size_of(part_) - 1, 0) / sequence_length),
      block_samples_(block_samples(documents, sequence_length)) {
  for (const Range range : part_) tokens_before_.push_back(tokens() + range.size());
}

// `length` tokens of the part from its token `start` on, going on at its beginning after its end.
std::vector<Range> SampleOrder::cut_ring(int64_t start, int64_t length) const {
  start %= tokens();
  size_t index = std::ranges::upper_bound(tokens_before_, start) - tokens_before_.begin() - 1;
  std::vector<Range> pieces;
  for (int64_t skip = start - tokens_before_[index]; length > 0; skip = 0) {
    const int64_t begin = part_[index].begin + skip;
    const int64_t end = std::min(begin + length, part_[index].end);
    documents_->cut({begin, end}, pieces);
    length -= end - begin;
    index = (index + 1) % part_.size();
  }
  return pieces;
}

std::vector<Range> SampleOrder::training_sample(uint64_t key, int64_t index) const {
  ensure(index >= 0 && samples_ > 0, "a training sample exists");
  const uint64_t epoch_key = random_bits(key, index / samples_);
  const int64_t sample = permute(derive_key(epoch_key, "samples"), samples_, index % samples_);
  const auto origin =
      static_cast<int64_t>(derive_key(epoch_key, "origin") % static_cast<uint64_t>(tokens()));

  const int64_t block = sample / block_samples_;
  const int64_t first = block * block_samples_;
  const int64_t count = std::min(block_samples_, samples_ - first);
  std::vector<Range> pieces =
      cut_ring(origin + first * sequence_length_, count * sequence_length_ + 1);
  shuffle_inner(random_bits(derive_key(epoch_key, "documents"), block), pieces);

  const int64_t begin = (sample - first) * sequence_length_;
  return slice_pieces(pieces, {begin, begin + sequence_length_ + 1});
}

std::vector<Range> SampleOrder::validation_sample(int64_t index) const {
  ensure(index >= 0 && index < samples_, "a validation sample exists");
  const int64_t sample = permute(derive_key(0, "validation"), samples_, index);
  return cut_ring(sample * sequence_length_, sequence_length_ + 1);
}

}  // namespace triax::corpus
