// AdamW with gradient clipping, on a data rank's shares of the parameters.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "train/optim/zero_store.h"

namespace triax::train {

struct OptimizerConfig {
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double weight_decay = 0.1;
  double clip_norm = 1;  // 0 for no clipping
};

class Optimizer {
 public:
  using Fill = std::function<void(std::span<const TensorSlice>)>;

  Optimizer(const OptimizerConfig& config, ZeroStore& store, const model::Context& context,
            runtime::Mesh& mesh);

  // Each sets the whole state. `fill` writes the slices that it is given.
  void initialise(uint64_t seed);
  void start_from(const Fill& fill);  // weights alone, with moments of zero
  void restore(const Fill& fill);

  // Master weights under the parameters' names, and moments under "moment1/" and "moment2/". Over
  // all ranks, each value appears once.
  std::vector<TensorSlice> slices_to_save();

  // Of the whole model's finished gradient. Collective, and the same on every rank.
  double gradient_norm();

  // `step` counts updates, from 1.
  void update(double lr, double gradient_norm, int64_t step);

  int64_t moment_bytes() const { return 2 * moment1_.whole().bytes(); }

 private:
  void clear();
  void adopt_masters();
  std::vector<TensorSlice> state_slices(bool primary_only) const;

  OptimizerConfig config_;
  ZeroStore& store_;
  const model::Context& context_;
  runtime::Mesh& mesh_;
  runtime::FlatBuffer moment1_;
  runtime::FlatBuffer moment2_;
};

}  // namespace triax::train
