// The pieces that attention is cut into, and the keys that each of them sees.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "base/arithmetic.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

// The keys, counted within the sequence, that a row of q sees.
Range visible_keys(const Attention& op, int64_t row);

// A task takes a sequence and one head of k and v, with the heads of q that share it.
struct HeadGroup {
  HeadGroup(const Attention& op, int64_t index)
      : sequence(index / op.kv_heads()),
        kv_head(index % op.kv_heads()),
        heads(even_part(op.heads(), op.kv_heads(), kv_head)) {}

  Tensor part_of(const Attention& op, const Tensor& like_k, Range keys) const {
    return like_k.slice_rows(sequence * op.keys() + keys.begin, keys.size())
        .slice_cols(kv_head * op.head_size, op.head_size);
  }

  // The rows of k and v up to the sequence's largest last_key. The rest may hold anything.
  Range readable_keys(const Attention& op) const;

  bool operator==(const HeadGroup&) const = default;

  int64_t sequence;
  int64_t kv_head;
  Range heads;
};

// What a task of the backward pass computes, for its head group.
struct Gradients {
  Range blocks;  // of queries
  Range keys;    // from the start of a tile
  bool of_q;     // needs all keys
  bool of_k_v;   // needs all blocks
};

// One thread's passes. Each keeps its packed k and v between calls.
using ForwardTask = std::function<void(const HeadGroup&, Range blocks)>;
using BackwardTask = std::function<void(const HeadGroup&, const Gradients&)>;

// A run of one head's queries.
class QueryBlock {
 public:
  // It holds up to `capacity` queries, a multiple of `unit`, and pads them to such a multiple.
  QueryBlock(const Attention& op, int64_t capacity, int64_t unit, BumpAllocator& memory);

  // Selects the queries from index × capacity on, of which there is at least one.
  void select(int64_t sequence, int64_t head, int64_t index);

  int64_t queries() const { return queries_.size(); }
  int64_t padded_queries() const { return round_up(queries(), unit_); }
  Tensor part_of(const Tensor& like_q) const;
  float* log_sum() const;

  // From the first key that any query sees to the last, ignoring last_query.
  Range seen_keys() const { return seen_by_any_; }
  bool sees_all(Range keys) const { return intersect(keys, seen_by_all_) == keys; }
  // For each padded query. Padding sees what the last query sees.
  const int32_t* first_keys() const { return first_key_.row<int32_t>(0); }
  const int32_t* last_keys() const { return last_key_.row<int32_t>(0); }

  // Whether last_query hides all of these keys, which start before the end of seen_keys().
  bool is_hidden(Range keys) const;
  // Sets to -infinity what last_query hides of fp32 [keys from `key` on, padded queries].
  void hide_from_later_queries(int64_t key, const Tensor& scores) const;

 private:
  std::span<const int32_t> last_queries(Range keys) const;

  const Attention& op_;
  int64_t unit_;
  Tensor first_key_;
  Tensor last_key_;

  int64_t sequence_ = 0;
  int64_t head_ = 0;
  Range queries_;      // within the sequence
  Range seen_by_any_;  // keys
  Range seen_by_all_;
};

}  // namespace triax::runtime::cpu
