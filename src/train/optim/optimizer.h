// AdamW or Muon, with gradient clipping, on a data rank's shards of the parameters.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/fields.h"
#include "train/optim/muon.h"
#include "train/optim/zero_store.h"

namespace triax::train {

struct OptimizerConfig {
  enum class Kind { adamw, muon };  // under Muon, AdamW takes all but the blocks' matrices

  Kind kind = Kind::adamw;
  double momentum = 0.95;  // Muon's
  std::array<double, 2> betas = {0.9, 0.95};
  double epsilon = 1e-8;
  double weight_decay = 0.1;
  double clip_norm = 1;  // 0 for no clipping
};

inline void fields(FieldVisitor& visit, OptimizerConfig& c) {
  visit("kind", c.kind, one_of({"adamw", "muon"}), OnResume::fixed);
  visit("momentum", c.momentum,
        below_one().only_if(c.kind == OptimizerConfig::Kind::muon,
                            R"(applies only to kind = "muon")"));
  visit("betas", c.betas, below_one());
  visit("eps", c.epsilon, between(1e-30, 1));  // below fp32's range, 0 would be divided by 0
  visit("weight_decay", c.weight_decay, at_least(0));
  visit("clip_norm", c.clip_norm, at_least(0));
}

class Optimizer {
 public:
  using Fill = std::function<void(std::span<const TensorSlice>)>;

  Optimizer(const OptimizerConfig& config, ZeroStore& store, const model::Context& context,
            runtime::Mesh& mesh);

  // Each sets all of the state but the frozen weights, which must have been set before. `fill`
  // writes the slices that it is given.
  void initialise(uint64_t seed, int threads);
  void start_from(const Fill& fill);  // weights alone, with moments of zero
  void restore(const Fill& fill);

  std::vector<TensorSlice> frozen_slices(bool primary_only);

  // Master weights under the parameters' names, and moments under "moment1/" and "moment2/". Muon's
  // matrices have only the first. Over all ranks, each value appears once.
  std::vector<TensorSlice> slices_to_save();

  // Of the whole model's finished gradient. Collective, and the same on every rank.
  double gradient_norm();

  // Collective. `step` counts updates, from 1.
  void update(double lr, double gradient_norm, int64_t step);

  int64_t moment_bytes() const { return moment1_.whole().bytes() + moment2_.whole().bytes(); }

 private:
  bool uses_adamw(const Shard& shard) const;
  runtime::FlatBuffer take_moments(bool of_adamw_only) const;
  double exact_gradient_norm();
  void clear();
  void copy_masters_to_weights();
  std::vector<TensorSlice> state_slices(bool primary_only) const;

  OptimizerConfig config_;
  ZeroStore& store_;
  const model::Context& context_;
  runtime::Mesh& mesh_;
  runtime::FlatBuffer moment1_;
  runtime::FlatBuffer moment2_;
  std::vector<Muon> muons_;  // one for any experts, which have replicas of their own
};

}  // namespace triax::train
