// What both passes of attention share: one thread's dense fp32 copies of a head, and tiles of
// scores.
//
// Scores are kept transposed, [keys, queries]. So k and v are used as they are stored, only the few
// queries of a block are transposed, and the softmax needs no sums across lanes. Every size is
// padded with zeros to a multiple of widest_vector, which also keeps oneDNN's shapes few.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/backends/cpu/query_block.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

struct TileShape {
  TileShape(const Method& method, const Attention& op);

  int64_t queries;  // in a block
  int64_t keys;     // in a tile
  int64_t width;    // of a head
};

class AttentionTiles {
 public:
  AttentionTiles(const Method& method, const Attention& op, Worker& worker, BumpAllocator& memory);

  const TileShape& shape() const { return shape_; }
  const Kernels& kernels() const { return *method_.kernels; }
  void multiply(const Matmul& op) const;

  // Selects a block of one head's queries. Gives the keys from the start of the first tile that
  // any of them sees to the last key that any sees.
  Range select(const HeadGroup& group, int64_t head, int64_t block);
  const QueryBlock& block() const { return block_; }

  // Copies the block's part of a matrix like q into `buffer`, as [padded queries, width].
  Tensor pack_block(const Tensor& like_q, const Tensor& buffer) const;
  Tensor transposed(const Tensor& tile, const Tensor& buffer) const;
  // Writes an fp32 [width, padded queries] into the block's part of a matrix like q.
  void unpack_block(const Tensor& tile, const Tensor& like_q) const;

  // The rows of the head's k and v in the tile that starts at `key`, up to the block's last key.
  struct KeyTile {
    Tensor k;
    Tensor v;
  };
  KeyTile key_tile(int64_t key);

  // The product of a tile's k and the block's transposed q.
  ScoreTile scores(int64_t key, const Tensor& k, const Tensor& q_transposed) const;

 private:
  void pack_rows(const Tensor& in, const Tensor& out) const;

  const Method& method_;
  const Attention& op_;
  Worker& worker_;
  TileShape shape_;

  QueryBlock block_;
  std::optional<HeadGroup> group_;
  Range readable_keys_;

  Tensor k_;  // [padded keys, width], filled as tiles are asked for
  Tensor v_;
  Tensor is_packed_;  // int32, for each tile
  Tensor scores_;
  Tensor untransposed_;
};

}  // namespace triax::runtime::cpu
