#include "train/loop/worker.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "base/error.h"
#include "model/schedule/schedule.h"
#include "runtime/comm/host.h"

namespace triax::train {
namespace {

// This rank's part of a mean over `tokens`. The parts add up alike however the sequences are dealt.
double share_of_mean(std::span<const double> by_sequence, double tokens) {
  double share = 0;
  for (const double loss : by_sequence) share += runtime::on_fixed_grid(loss / tokens);
  return share;
}

}  // namespace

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
               .dtype = config.dtype(),
               .sequence_parallel = config.parallel.sequence_parallel,
               .recompute = config.parallel.recompute,
               .stream = stream,
               .arena = arena_,
               .tensor_ranks = mesh.group(runtime::Axis::tensor),
               .context_ranks = mesh.group(runtime::Axis::context),
               .expert_ranks = mesh.group(runtime::Axis::expert),
               .tuning = device.tuning(),
               .exact = config.train.exact,
               .in_int8 = config.precision == DType::int8},
      engine_(context_, mesh, stage_blocks(config)),
      store_(engine_.layers(), context_, mesh, config.zero_stage(), config.parallel.overlap),
      optimizer_(config.optimizer, store_, context_, mesh) {
  if (mesh.layout.ranks() > mesh.layout.tensor) stream.expect_transfers();
  ensure(!config.train.exact || config.train.micro_batch == 1,
         "an exact run takes its sequences one at a time");
}

double Worker::compute_gradients(int64_t sequences, int64_t tokens_before, const ReadSample& read) {
  const PendingLoss loss = start_gradients(read_together({0, sequences}, read), tokens_before);
  context_.stream.synchronize();
  return loss().cross_entropy;
}

Worker::PendingLoss Worker::start_gradients(const HostBatch& host, int64_t tokens_before) {
  const int64_t sequences = host.sequences.size();
  const double tokens = count_tokens(host, host.learned);
  model::RouterTotals routers;
  if (const int64_t layers = config_.model.expert_layers(); layers > 0) {
    routers = {
        .token_share = 1 / (count_tokens(host, host.unpadded) * layers),
        .balance_weight = config_.train.balance_loss.value_or(0),
        .z_weight = config_.train.router_z_loss.value_or(0),
        .picks = std::vector<double>(config_.model.layers * config_.model.block.mlp.experts.count)};
  }
  LocalBatch local(config_, context_, host);
  for (model::MicroBatch& batch : local.micro_batches()) {
    batch.training = true;
    batch.loss_scale = static_cast<float>(1 / tokens);
    batch.z_weight = static_cast<float>(config_.train.z_loss);
    batch.dropout_key = derive_key(config_.seed, "dropout");
    batch.first_token += tokens_before;
    batch.router_totals = &routers;
  }
  store_.zero_gradients();
  engine_.run(config_.parallel.schedule, local.micro_batches(), store_);
  store_.finish_gradients();

  std::array<TokenLosses, 2> terms;
  if (engine_.has_output_layer()) terms = {local.request_losses(), local.request_z_losses()};
  return [this, terms, routers, sequences, tokens] {
    std::vector<double> means;
    for (const TokenLosses& term : terms) {
      std::vector<double> losses(sequences);
      term.add_to(losses);
      means.push_back(share_of_mean(losses, tokens));
    }
    means = sum_losses(means);
    BatchLoss loss{means[0], means[1]};
    if (!routers.picks.empty()) add_router_totals(routers, loss);
    return loss;
  };
}

double Worker::count_tokens(const HostBatch& host, const std::vector<int64_t>& by_row) const {
  if (!config_.has_conversations) return static_cast<double>(host.sequences.size() * host.length);
  const double own = std::accumulate(by_row.begin(), by_row.end(), 0.0);
  return std::max(1.0, runtime::sum_over(mesh_.group(runtime::Axis::data), {own})[0]);
}

void Worker::add_router_totals(const model::RouterTotals& own, BatchLoss& loss) {
  const std::vector<double> terms = sum_losses({own.balance_loss, own.z_loss});
  loss.balance_loss = own.balance_weight * terms[0];
  loss.router_z_loss = own.z_weight * terms[1];
  const std::vector<double> all = sum_losses(own.picks);
  for (int64_t layer = 0; layer < config_.model.layers; ++layer) {
    const int64_t experts = config_.model.experts_in(layer);
    if (experts == 0) continue;
    const auto picks = std::span(all).subspan(layer * experts, experts);
    const double total = std::accumulate(picks.begin(), picks.end(), 0.0);
    loss.expert_load.push_back(total > 0 ? experts * std::ranges::max(picks) / total : 1);
  }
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
  // Each run's tokens are counted first, so that its mean can be taken in parts.
  const auto run_of = [&](const std::vector<double>& all, size_t run) {
    return std::span(all).first(ends[run]).subspan(run > 0 ? ends[run - 1] : 0);
  };
  std::vector<double> counts(ends.size());
  for (size_t run = 0; run < ends.size(); ++run)
    counts[run] = share_of_mean(run_of(tokens, run), 1);
  counts = sum_losses(counts);
  std::vector<double> means(ends.size());
  for (size_t run = 0; run < ends.size(); ++run) {
    means[run] = share_of_mean(run_of(losses, run), std::max(1.0, counts[run]));
  }
  return sum_losses(means);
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

// Tensor ranks all have the same.
std::vector<double> Worker::sum_losses(const std::vector<double>& own) {
  return runtime::sum_over(mesh_.group(runtime::Axis::pipeline),
                           runtime::sum_over(mesh_.group(runtime::replica_axes), own));
}

}  // namespace triax::train
