// A training rank's weights and gradients, and their movement among data ranks.
//
// ZeRO cuts each parameter by rows into one shard for each of its replicas: the data and context
// ranks, or of those, the ones that have the same experts. Its stages differ in what a rank keeps
// whole:
//
//   stage   weights   gradients   master weights and moments
//   0       whole     whole       whole (the shard is everything)
//   1       whole     whole       shard
//   2       whole     shard       shard
//   3       shard     shard       shard
//
// What is kept only as a shard exists whole for one layer at a time, in a temporary buffer. A
// frozen parameter has only weights.
//
// An exact run has stage 2 or 3, and one sequence in a micro-batch. Each shard adds the sequences'
// gradients to its total one by one in the batch's order, whichever ranks computed them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "model/layers/layer.h"
#include "runtime/comm/mesh.h"
#include "runtime/device/arena.h"

namespace triax::train {

// A replica's shard of one parameter. All ranks' shards have one shape, padded with rows of
// zeros.
struct Shard {
  model::Parameter* parameter = nullptr;
  Range rows;  // of the parameter, without the padding
  Tensor weight;
  Tensor gradient;
  Tensor master;  // `weight` itself in fp32
  // Exactly one rank has the primary copy of each value: it counts in the norm and is saved.
  bool primary = false;
  bool frozen = false;  // its gradient and master then have no rows

  // The slices of the whole model in `values`, which has the shape of a shard.
  std::vector<TensorSlice> slices(const Tensor& values) const {
    if (values.rows == 0) return {};
    return parameter->slices(rows, values.slice_rows(0, rows.size()));
  }
};

class ZeroStore final : public model::ParameterStore {
 public:
  // With `overlap`, communication among data ranks proceeds while layers compute.
  ZeroStore(const std::vector<model::Layer*>& layers, const model::Context& context,
            runtime::Mesh& mesh, int stage, bool overlap);

  void open_weights(const model::Layer& layer, const model::Layer* next) override;
  void close_weights(const model::Layer& layer) override;
  void open_gradients(const model::Layer& layer) override;
  void close_gradients(const model::Layer& layer, const model::MicroBatch& batch) override;

  void zero_gradients();
  // After the step's last backward pass: leaves the whole batch's gradient in each shard.
  void finish_gradients();

  // Starts sending new shards of the weights to the other data ranks.
  void publish_weights(bool with_frozen);
  // Waits for that. Layers wait in open_weights; any other user of a shard must call this first.
  void wait_for_weights();

  // One for each set of values: where a rank has both uses of a tied matrix, they have one shard.
  const std::vector<Shard>& shards() const { return shards_; }

  bool is_sharded() const { return stage_ > 0; }
  // The rows of the parameter in a replica's shard.
  Range shard_rows(const model::Parameter& parameter, int replica) const;

  int64_t weight_bytes() const { return weights_.whole().bytes(); }
  int64_t gradient_bytes() const { return gradients_.whole().bytes(); }
  int64_t master_bytes() const { return masters_.whole().bytes(); }

 private:
  // One use of a parameter in a layer.
  struct Use {
    model::Parameter* parameter;
    size_t shard;     // index in shards_, weights_ and masters_
    size_t gradient;  // index in gradients_, unless it is frozen
  };
  struct LayerState {
    std::vector<Use> uses;
    std::vector<Use> trained;       // those that are not frozen
    runtime::FlatBuffer weights;    // stage 3, while open or being fetched
    runtime::FlatBuffer gradients;  // from stage 2, while open
    runtime::Event weights_ready;
  };
  struct Reduction {
    const LayerState* layer;
    runtime::FlatBuffer gradients;  // from stage 2
    runtime::Event done;
  };

  void assign_shards(const std::vector<model::Layer*>& layers);
  void take_buffers();
  runtime::FlatBuffer::Shape shape_of(const model::Parameter& parameter, bool whole) const;
  runtime::FlatBuffer take_whole(const std::vector<Use>& uses, DType dtype) const;
  runtime::Group& replicas_of(const model::Parameter& parameter) const {
    return mesh_.group(parameter.spec.replicas());
  }
  int shard_count(const model::Parameter& parameter) const {
    return stage_ == 0 ? 1 : replicas_of(parameter).size();
  }
  Tensor shard_of(const Use& use, const Tensor& whole) const;
  Tensor gradient_shard(const Use& use) const;
  bool borrows_shard(const Use& use) const { return shards_[use.shard].parameter != use.parameter; }

  // Whether the collective that reduces a use's gradient also adds it to the shard's.
  bool reduces_in_order(const Use& use) const {
    return context_.exact && replicas_of(*use.parameter).size() > 1;
  }
  // Each tensor goes among the replicas of the use with the same index.
  runtime::Event communicate(runtime::Collective::Kind kind, const std::vector<Use>& uses,
                             const std::vector<Tensor>& tensors);
  void fetch_weights(LayerState& layer);
  void finish_oldest_reduction();
  void sum_over_tensor_ranks();
  void add_tied_gradients();

  const model::Context& context_;
  runtime::Mesh& mesh_;
  int stage_;
  bool overlap_;

  std::vector<Shard> shards_;
  runtime::FlatBuffer weights_;
  runtime::FlatBuffer gradients_;
  runtime::FlatBuffer masters_;    // only in bf16
  std::deque<LayerState> layers_;  // in the model's order
  std::map<const model::Layer*, LayerState*> state_of_;
  std::deque<Reduction> reductions_;  // under way, oldest first
};

}  // namespace triax::train
