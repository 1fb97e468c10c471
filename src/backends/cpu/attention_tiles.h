// What both passes of attention share: one thread's dense copies of a head, and tiles of scores.
//
// Scores are kept transposed, [keys, queries]. So k and v are used as they lie, only the few
// queries of a block are transposed, and the softmax needs no sums across lanes. Every size is
// padded with zeros to a multiple of widest_vector, which also keeps oneDNN's shapes few.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/team.h"
#include "device/operations.h"

namespace triax::cpu {

// The keys, counted within the sequence, that a row of q sees.
Range visible_keys(const Attention& op, int64_t row);

struct TileShape {
  TileShape(const Method& method, const Attention& op);

  DType dtype;      // of the products' operands
  int64_t queries;  // in a block
  int64_t keys;     // in a tile
  int64_t width;    // of a head
};

// Hands out pieces of scratch. Without memory it only measures them.
class Carver {
 public:
  explicit Carver(std::byte* memory = nullptr) : memory_(memory) {}

  Tensor take(DType dtype, int64_t rows, int64_t cols);
  float* take_floats(int64_t count) { return take(DType::fp32, 1, count).row<float>(0); }
  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

class AttentionTiles {
 public:
  AttentionTiles(const Method& method, const Attention& op, Worker& worker, Carver& carver);

  const TileShape& shape() const { return shape_; }
  const Kernels& kernels() const { return *method_.kernels; }
  void multiply(const Matmul& op) const;

  // Turns to a block of one head's queries. Gives the keys from the start of the first tile that
  // any of them sees to the last key that any sees.
  Range select(int64_t sequence, int64_t head, int64_t block);

  // Of the selected block.
  int64_t queries() const { return queries_.size(); }
  int64_t padded_queries() const { return round_up(queries(), widest_vector); }
  Tensor block_of(const Tensor& like_q) const;
  float* log_sum() const;

  // Copies the block's part of a matrix like q into `buffer`, as [padded queries, width].
  Tensor pack_block(const Tensor& like_q, const Tensor& buffer) const;
  Tensor transposed(const Tensor& tile, const Tensor& buffer) const;
  // Writes an fp32 [width, padded queries] into the block's part of a matrix like q.
  void unpack_block(const Tensor& tile, const Tensor& like_q) const;

  // Whether last_query hides the whole tile that starts at `key` from the whole block.
  bool is_hidden(int64_t key) const;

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
  std::span<const int32_t> last_queries(int64_t key) const;  // of a tile
  void hide_from_later_queries(const ScoreTile& tile) const;
  void select_keys(int64_t sequence, int64_t kv_head);

  const Method& method_;
  const Attention& op_;
  Worker& worker_;
  TileShape shape_;

  int64_t sequence_ = -1;
  int64_t head_ = 0;
  int64_t kv_head_ = 0;
  Range queries_;      // within the sequence
  Range seen_by_any_;  // keys
  Range seen_by_all_;
  int64_t readable_keys_ = 0;  // one past the sequence's largest last_key

  Tensor k_;  // [padded keys, width], filled as tiles are asked for
  Tensor v_;
  Tensor is_packed_;  // int32, for each tile
  Tensor first_key_;  // int32, for each query of the block
  Tensor last_key_;
  Tensor scores_;
  Tensor weights_;
  Tensor untransposed_;
};

}  // namespace triax::cpu
