// Muon, as PyTorch defines it with adjust_lr_fn = "match_rms_adamw": Nesterov momentum, whose
// direction five Newton-Schulz iterations make nearly orthogonal.
//
// The iterations need a whole matrix, of which a rank holds only a piece. So the matrices are dealt
// among a stage's tensor ranks and their replicas in rounds, the costliest first. In a round each
// rank gathers one matrix, iterates, and sends the pieces back.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "train/optim/zero_store.h"

namespace triax::train {

class Muon {
 public:
  struct Step {
    double lr = 0;
    double momentum = 0;
    double weight_decay = 0;
    double gradient_scale = 1;
  };

  // Collective over the world. It takes the shards of Role::matrix that have these `replicas`,
  // whose momenta are those with the same index. Each segment of a fused or stacked matrix counts
  // as a matrix.
  Muon(const ZeroStore& store, const runtime::FlatBuffer& momenta, const model::Context& context,
       runtime::Mesh& mesh, runtime::AxisSet replicas);

  // Collective. Updates the master weights.
  void update(const Step& step) const;

 private:
  struct Matrix {
    const Shard* shard;
    Tensor momentum;  // of the shard
    Range rows;       // of the tensor rank's parameter
    int64_t whole_rows;
    int64_t whole_cols;

    // The rows of this matrix in a tensor that has the shard's shape.
    Tensor piece_of(const Tensor& like_shard) const;
  };
  // Rank i iterates on matrix i.
  struct Round {
    std::span<const Matrix> matrices;
    std::vector<runtime::Buffer> pieces;  // this rank's, of each matrix
    runtime::Buffer stacked;  // of its own matrix: all tensor ranks' parts, one under another
  };
  enum class Direction { to_owners, from_owners };

  runtime::Buffer advance_momentum(const Matrix& matrix, const Step& step) const;
  Tensor place_of(int rank, const Round& round) const;
  void move_pieces(const Round& round, Direction direction) const;
  void orthogonalise_stacked(const Matrix& matrix, const Tensor& stacked) const;
  void apply(const Matrix& matrix, const Tensor& direction, const Step& step) const;

  const ZeroStore& store_;
  const model::Context& context_;
  runtime::Group& ranks_;  // tensor ranks are neighbours in it
  int tensor_degree_;
  std::vector<Matrix> matrices_;
};

}  // namespace triax::train
