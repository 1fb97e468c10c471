// What both passes of attention share: one thread's copies of a head, in the form that its products
// take, and tiles of scores.
//
// Scores are kept transposed, [keys, queries]. So k and v are used as they are stored, only the few
// queries of a block are transposed, and the softmax needs no sums across lanes. Every size is
// padded with zeros to a multiple of widest_vector.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/backends/cpu/query_block.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

struct TileShape {
  TileShape(const Method& method, const Attention& op);

  bool in_int16;    // or else the products are in fp32
  int64_t queries;  // in a block
  int64_t keys;     // in a tile
  int64_t width;    // of a head
};

// The side of a matrix that a product sums over.
enum class Depth : uint8_t { rows, cols };

// An operand of a product of tiles: dense fp32 values, or the int16 panels of these values.
struct Factor {
  Tensor values;
  Depth depth;
  const int32_t* panels = nullptr;
};

class AttentionTiles {
 public:
  AttentionTiles(const Method& method, const Attention& op, BumpAllocator& memory);

  const Attention& op() const { return op_; }
  const TileShape& shape() const { return shape_; }
  const Kernels& kernels() const { return *method_.kernels; }

  // Selects a block of one head's queries. Gives the keys from the start of the first tile that
  // any of them sees to the last key that any sees.
  Range select(const HeadGroup& group, int64_t head, int64_t block);
  const HeadGroup& group() const { return *group_; }
  const QueryBlock& block() const { return block_; }

  // Of the tile that starts at `key`: all that may be read, and those up to the block's last.
  Range readable_keys(int64_t key) const { return intersect(readable_, {key, key + shape_.keys}); }
  Range seen_keys(int64_t key) const {
    return intersect(readable_keys(key), {0, block_.seen_keys().end});
  }

  // The block's part of a matrix like q, as a right operand. `buffer` is fp32 [queries, width].
  Factor query_factor(const Tensor& like_q, Depth depth, const Tensor& buffer) const;
  // For a matrix like the scores of the tile at `key`. It lasts until the next call.
  Factor score_factor(int64_t key, const Tensor& like_scores, Depth depth) const;

  // Copies `in` into `buffer`: quantised, or widened and padded to the buffer's shape.
  void convert(const Tensor& in, Depth depth, const Tensor& buffer) const;
  void multiply(const Factor& left, const Factor& right, const Tensor& out, bool accumulate) const;

  // The product of a tile's k and the block's transposed q.
  ScoreTile scores(int64_t key, const Factor& k, const Factor& q) const;

  // Writes an fp32 [width, padded queries] into the block's part of a matrix like q.
  void unpack_block(const Tensor& tile, const Tensor& like_q) const;

 private:
  Tensor transposed(const Tensor& tile, const Tensor& buffer) const;

  const Method& method_;
  const Attention& op_;
  TileShape shape_;

  QueryBlock block_;
  std::optional<HeadGroup> group_;
  Range readable_;

  Tensor scores_;
  Tensor score_panels_;
  Tensor untransposed_;
};

// One head of k or v as a left operand, converted a tile at a time as they are asked for.
class KeyFactors {
 public:
  KeyFactors(const AttentionTiles& tiles, const Tensor& like_k, Depth depth, BumpAllocator& memory);

  Factor tile(int64_t key);

 private:
  const AttentionTiles& tiles_;
  Tensor whole_;
  Depth depth_;
  Tensor buffers_;    // a row for each tile
  Tensor converted_;  // int32: how many keys each holds
  std::optional<HeadGroup> group_;
};

}  // namespace triax::runtime::cpu
