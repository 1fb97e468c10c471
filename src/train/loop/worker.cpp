#include "train/loop/worker.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "model/schedule/schedule.h"
#include "runtime/comm/host.h"

namespace triax::train {

std::vector<Range> stage_blocks(const RunConfig& config) {
  const ParallelConfig& parallel = config.parallel;
  if (parallel.stage_layers.empty()) {
    return model::partition_layers(static_cast<int>(config.model.layers),
                                   parallel.layout.pipeline * parallel.chunks,
                                   config.model.head_cost(config.train.sequence_length));
  }
  std::vector<Range> stages;
  for (const int64_t count : parallel.stage_layers) {
    const int64_t first = stages.empty() ? 0 : stages.back().end;
    stages.push_back({first, first + count});
  }
  return stages;
}

Worker::Worker(const RunConfig& config, runtime::Mesh& mesh, runtime::Device& device,
               runtime::Stream& stream, int64_t reserved_bytes)
    : config_(config),
      mesh_(mesh),
      arena_(device, reserved_bytes),
      context_{.model = config.model,
               .dtype = *config.precision,
               .sequence_parallel = config.parallel.sequence_parallel,
               .recompute = config.parallel.recompute,
               .stream = stream,
               .arena = arena_,
               .tensor_ranks = mesh.group(runtime::Axis::tensor),
               .tuning = device.tuning()},
      engine_(context_, mesh, stage_blocks(config)),
      store_(engine_.layers(), context_, mesh, config.parallel.zero, config.parallel.overlap),
      optimizer_(config.optimizer, store_, context_, mesh) {
  if (mesh.layout.data > 1 || mesh.layout.pipeline > 1) stream.expect_transfers();
}

double Worker::compute_gradients(int64_t sequences, int64_t tokens_before, const ReadSample& read) {
  const PendingLoss loss = start_gradients(read_together({0, sequences}, read), tokens_before);
  context_.stream.synchronize();
  return loss().cross_entropy;
}

Worker::PendingLoss Worker::start_gradients(const HostBatch& host, int64_t tokens_before) {
  const int64_t sequences = host.sequences.size();
  auto tokens = static_cast<double>(sequences * config_.train.sequence_length);
  if (config_.has_conversations) {
    const double own = std::accumulate(host.learned.begin(), host.learned.end(), 0.0);
    tokens = std::max(1.0, runtime::sum_over(mesh_.group(runtime::Axis::data), {own})[0]);
  }
  LocalBatch local(config_, context_, host);
  for (model::MicroBatch& batch : local.micro_batches()) {
    batch.training = true;
    batch.loss_scale = static_cast<float>(1 / tokens);
    batch.z_weight = static_cast<float>(config_.train.z_loss);
    batch.dropout_key = derive_key(config_.seed, "dropout");
    batch.first_token += tokens_before;
  }
  store_.zero_gradients();
  engine_.run(config_.parallel.schedule, local.micro_batches(), store_);
  store_.finish_gradients();

  std::array<TokenLosses, 2> terms;
  if (engine_.has_output_layer()) terms = {local.request_losses(), local.request_z_losses()};
  return [this, terms, sequences, tokens] {
    std::vector<double> sums;
    for (const TokenLosses& term : terms) {
      std::vector<double> losses(sequences);
      term.add_to(losses);
      sums.push_back(std::accumulate(losses.begin(), losses.end(), 0.0));
    }
    sums = sum_losses(sums);
    return BatchLoss{sums[0] / tokens, sums[1] / tokens};
  };
}

std::vector<double> Worker::score(const std::vector<int64_t>& ends, const ReadSample& read) {
  const int64_t sequences = ends.empty() ? 0 : ends.back();
  // Enough micro-batches at a time to keep the pipeline full.
  const runtime::Layout& layout = mesh_.layout;
  const int64_t pass = 16 * config_.train.micro_batch * layout.pipeline * layout.data;
  std::vector<double> losses(sequences);
  std::vector<double> tokens(sequences);
  for (int64_t first = 0; first < sequences; first += pass) {
    LocalBatch local(config_, context_,
                     read_together({first, std::min(sequences, first + pass)}, read));
    engine_.run(model::ScheduleKind::forward_only, local.micro_batches(), store_);
    if (!engine_.has_output_layer()) continue;
    const TokenLosses own = local.request_losses();
    context_.stream.synchronize();
    own.add_to(losses);
    for (const auto& [sequence, part] : own.places)
      tokens[sequence] = static_cast<double>(part.size());
  }
  std::vector<double> sums;
  int64_t first = 0;
  for (const int64_t end : ends) {
    for (const std::vector<double>* all : {&losses, &tokens}) {
      sums.push_back(std::accumulate(all->begin() + first, all->begin() + end, 0.0));
    }
    first = end;
  }
  sums = sum_losses(sums);
  std::vector<double> means;
  for (size_t i = 0; i < sums.size(); i += 2) means.push_back(sums[i] / std::max(1.0, sums[i + 1]));
  return means;
}

void Worker::with_model(const std::function<void(const model::ForwardPass&)>& work) {
  context_.sequence_parallel = false;
  work({context_, mesh_, engine_, store_});
  context_.sequence_parallel = config_.parallel.sequence_parallel;
}

HostBatch Worker::read_batch(Range sequences, const ReadSample& read) const {
  const bool needs_tokens =
      engine_.has_input_layer() || engine_.has_output_layer() || config_.masks_documents();
  return read_host_batch(config_, mesh_.coordinate.data, sequences, needs_tokens ? read : nullptr);
}

// A damaged token file fails only on the ranks that read it.
HostBatch Worker::read_together(Range sequences, const ReadSample& read) const {
  HostBatch batch;
  runtime::together(mesh_.world, [&] { batch = read_batch(sequences, read); });
  return batch;
}

// Stages before the last have zeros, and tensor ranks all have the same.
std::vector<double> Worker::sum_losses(const std::vector<double>& own) {
  return runtime::sum_over(mesh_.group(runtime::Axis::pipeline),
                           runtime::sum_over(mesh_.group(runtime::Axis::data), own));
}

}  // namespace triax::train
