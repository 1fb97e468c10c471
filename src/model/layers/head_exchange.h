// Context parallelism. Outside attention, a context rank has a run of the tokens and all of its
// tensor rank's heads. For attention it trades those for a run of the heads over all tokens, so
// every rank has whole sequences: the same causal work, under any mask or window.
//
// Ranks whose query heads share a key head each get a copy of it, and its gradients are added up.
#pragma once

#include <vector>

#include "model/layers/context.h"

namespace triax::model {

class HeadExchange {
 public:
  // What a matrix has for each head: one run of columns, or queries, keys and values.
  enum class Contents { queries, qkv };
  // The columns, among the queries and among the keys, of heads that one operation can take: each
  // of its key heads serves as many query heads.
  struct HeadRun {
    Range queries;
    Range keys;
  };

  // `ranks` is the number of context ranks, or 1 for a batch that they do not share.
  HeadExchange(const Context& context, int ranks);

  // Of this rank's heads.
  int64_t query_width() const { return own().queries.size(); }
  int64_t key_width() const { return own().keys.size(); }
  std::vector<HeadRun> runs() const;

  // Both are collective.
  runtime::Buffer to_heads(const Tensor& by_tokens, Contents contents) const;
  runtime::Buffer to_tokens(const Tensor& by_heads, Contents contents) const;

 private:
  const HeadRun& own() const { return shares_[context_.context_ranks.rank() % shares_.size()]; }
  // The columns that a rank has in attention.
  std::vector<Range> columns_of(int rank, Contents contents) const;
  // For each rank, a matrix of `rows` with as many columns as it has.
  runtime::FlatBuffer take_pieces(int64_t rows, Contents contents) const;

  const Context& context_;
  std::vector<HeadRun> shares_;  // by rank, as columns of the tensor rank's heads
};

}  // namespace triax::model
