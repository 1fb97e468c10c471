// One rank's part of the model and optimizer, in one reserved block of memory. All calls that take
// a batch are collective, and give the same result on every rank.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/engine/engine.h"
#include "train/config/run_config.h"
#include "train/loop/local_batch.h"
#include "train/optim/optimizer.h"

namespace triax::train {

// The blocks of each pipeline stage.
std::vector<Range> stage_blocks(const RunConfig& config);

// The terms of a batch's loss, with their weights.
struct BatchLoss {
  double cross_entropy = 0;  // these two are means over the learned tokens
  double z_loss = 0;
  double balance_loss = 0;
  double router_z_loss = 0;
  // For each layer with experts: the picks of its busiest, as a multiple of an even share.
  std::vector<double> expert_load;
};

class Worker {
 public:
  // `config` has its precision and micro-batch. The optimizer must be initialised or restored.
  Worker(const RunConfig& config, runtime::Mesh& mesh, runtime::Device& device,
         runtime::Stream& stream, int64_t reserved_bytes);

  // What this rank needs of a batch's `sequences`. Any thread may call it, and it is not
  // collective.
  HostBatch read_batch(Range sequences, const ReadSample& read) const;

  // Leaves the gradient of the batch's mean loss in the store, and gives its cross-entropy.
  // `tokens_before` places the batch in the run, for dropout.
  double compute_gradients(int64_t sequences, int64_t tokens_before, const ReadSample& read);

  // The same, without waiting for the device. Call the result once the stream has been waited for.
  using PendingLoss = std::function<BatchLoss()>;
  PendingLoss start_gradients(const HostBatch& host, int64_t tokens_before);

  // The mean loss, without dropout, of each run of sequences. `ends` rise, and close the runs.
  std::vector<double> score(const std::vector<int64_t>& ends, const ReadSample& read);

  // Runs `work`, which must change nothing, on the model as it is now.
  void with_model(const std::function<void(const model::ForwardPass&)>& work);

  model::Engine& engine() { return engine_; }
  ZeroStore& store() { return store_; }
  Optimizer& optimizer() { return optimizer_; }
  const runtime::Arena& arena() const { return arena_; }

 private:
  HostBatch read_together(Range sequences, const ReadSample& read) const;
  // Of a count that HostBatch has for each row, over all data ranks. At least 1.
  double count_tokens(const HostBatch& host, const std::vector<int64_t>& by_row) const;
  void add_router_totals(const model::RouterTotals& own, BatchLoss& loss);
  std::vector<double> sum_losses(const std::vector<double>& own);

  RunConfig config_;
  runtime::Mesh& mesh_;
  // Before its users, so that communication that is under way ends before it is freed.
  runtime::Arena arena_;
  model::Context context_;
  model::Engine engine_;
  ZeroStore store_;
  Optimizer optimizer_;
};

}  // namespace triax::train
