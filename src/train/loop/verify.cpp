#include "train/loop/verify.h"

#include <fmt/core.h>

#include <cmath>
#include <memory>
#include <optional>

#include "base/progress.h"
#include "model/load/new_rows.h"
#include "runtime/comm/host.h"
#include "train/config/layout_file.h"
#include "train/loop/batch_loader.h"
#include "train/loop/comparison.h"
#include "train/loop/train.h"

namespace triax::train {
namespace {

// A run's workers on one mesh, from its first weights and its first batch on.
class TrialRun {
 public:
  TrialRun(const Job& job, RunConfig config, runtime::Group& world,
           const runtime::RankResources& rank)
      : config_(std::move(config)),
        schedule_(config_.train, config_.lr,
                  epoch_tokens(*job.dataset, config_.train.sequence_length), {}),
        mesh_(world, config_.parallel.layout),
        stream_(rank.device.open_stream(config_.parallel.threads)) {
    const Reservation reservation =
        plan_memory(config_, {{config_.train.global_batch}}, mesh_, rank.dry_run,
                    runtime::pools_of(rank.device, world));
    config_.train.micro_batch = reservation.micro_batch;
    worker_.emplace(config_, mesh_, rank.device, *stream_, reservation.own.reserved);
    set_first_weights(job);
    loader_.emplace(*job.dataset, schedule_, *worker_).restart({});
  }

  BatchLoss compute_gradients() {
    LoadedStep next;
    runtime::together(mesh_.world, [&] { next = loader_->take(); });
    const Worker::PendingLoss loss = worker_->start_gradients(next.batch, tokens_);
    tokens_ += next.batch.sequences.size() * next.batch.length;
    norm_ = worker_->optimizer().gradient_norm();
    return loss();
  }

  void update(int64_t step) {
    worker_->optimizer().update(schedule_.lr(tokens_), norm_, step);
    worker_->store().wait_for_weights();
  }

  double norm() const { return norm_; }
  Optimizer& optimizer() { return worker_->optimizer(); }
  RankValues values(Tensor Shard::* member) { return {worker_->store(), member, *stream_}; }

 private:
  void set_first_weights(const Job& job) {
    const double timeout = config_.parallel.timeout;
    if (config_.model.lora) {
      model::load_together(job.source->load_alone, mesh_.world, optimizer().frozen_slices(false),
                           *stream_, timeout);
    }
    if (config_.model.lora || !job.source) {
      optimizer().initialise(config_.seed, config_.parallel.threads);
    } else {
      optimizer().start_from([&](std::span<const TensorSlice> slices) {
        model::load_with_new_rows(*job.source, mesh_.world, slices, *stream_, timeout);
      });
    }
    worker_->store().wait_for_weights();
  }

  RunConfig config_;
  TrainingSchedule schedule_;
  runtime::Mesh mesh_;
  std::unique_ptr<runtime::Stream> stream_;
  std::optional<Worker> worker_;
  std::optional<BatchLoader> loader_;
  int64_t tokens_ = 0;
  double norm_ = 0;
};

// A batch that fills the pipeline twice tries all that a larger one would.
RunConfig trial_config(const Job& job, const runtime::RankResources& rank) {
  RunConfig config = job.config;
  config.precision = precision_on(rank.device, job, rank.world);
  if (config.parallel.threads == 0) config.parallel.threads = rank.cores;
  TrainConfig& train = config.train;
  train.batch_ramp.reset();
  const runtime::Layout& layout = config.parallel.layout;
  const int64_t round = micro_batch_choices(config, {}, rank.device.tuning())[0] * layout.data;
  train.global_batch = std::min(train.global_batch, 2 * round * layout.pipeline);
  model::ExpertConfig& experts = config.model.block.mlp.experts;
  if (experts.count > experts.per_token && !train.exact) {
    experts.per_token = experts.count;
    if (rank.world.rank() == 0)
      note("note: every token takes all experts here, since rounding may change a router's picks");
  }
  return config;
}

RunConfig on_one_rank(RunConfig config) {
  config.parallel = {.threads = config.parallel.threads, .timeout = config.parallel.timeout};
  config.train.micro_batch = 0;
  return config;
}

// What is wrong, if anything. Says how close the step came.
std::string judge_step(int64_t step, const std::vector<Difference>& gradients,
                       const RunConfig& config) {
  const bool is_bf16 = config.dtype() == DType::bf16;
  const double share = config.train.exact ? 0 : is_bf16 ? 0.05 : 1e-5;
  double whole = 0;
  for (const Difference& gradient : gradients) whole = std::hypot(whole, gradient.norm);
  double worst = 0;
  for (const auto& [name, norm, distance, has_equal_bits] : gradients) {
    const double allowed = share * (norm + whole / 100);
    if (!std::isfinite(norm))
      return fmt::format("step {}: the gradient of {} is not finite on one rank", step, name);
    if (config.train.exact ? !has_equal_bits : !(distance <= allowed)) {
      return fmt::format(
          "step {}: the gradient of {} differs by {:.2g}, where its norm is {:.2g} and {}", step,
          name, distance, norm,
          config.train.exact ? "its bits should be equal"
                             : fmt::format("{:.2g} is allowed", allowed));
    }
    if (distance > 0) worst = std::max(worst, distance / allowed);
  }
  note(fmt::format("step {}: {} gradients {}", step, gradients.size(),
                   worst == 0
                       ? "have equal bits"
                       : fmt::format("differ by at most {:.2g}% of the tolerance", 100 * worst)));
  return {};
}

}  // namespace

Verdict verify(const Job& job, int64_t steps, const runtime::RankResources& rank) {
  runtime::Group& world = rank.world;
  const RunConfig config = trial_config(job, rank);
  TrialRun spread(job, config, world, rank);
  const std::unique_ptr<runtime::Group> alone = world.split(world.rank(), 0, "one rank");
  std::optional<TrialRun> single;
  runtime::on_first_rank(world, [&] {
    single.emplace(job, on_one_rank(config), *alone, rank);
    return "";
  });
  const auto of_single = [&](Tensor Shard::* member) {
    return single ? std::optional(single->values(member)) : std::nullopt;
  };

  for (int64_t step = 1; step <= steps; ++step) {
    const double loss = spread.compute_gradients().cross_entropy;
    double expected = 0;
    if (single) expected = single->compute_gradients().cross_entropy;
    const std::vector<Difference> gradients =
        compare(world, spread.values(&Shard::gradient), of_single(&Shard::gradient));
    const std::string fault = runtime::on_first_rank(world, [&] {
      std::string found = judge_step(step, gradients, config);
      if (!found.empty() || !config.train.exact ||
          (loss == expected && spread.norm() == single->norm()))
        return found;
      return fmt::format("step {}: the loss or the gradient's norm differs in its bits", step);
    });
    if (!fault.empty()) return {false, world.rank() == 0 ? fault + "\n" : ""};
    spread.update(step);
    // Adam magnifies rounding errors, so without equal bits both go on from the same weights.
    const auto copy_weights = [&](std::span<const TensorSlice> /*own*/) {
      copy_to_first_rank(world, spread.values(&Shard::master), of_single(&Shard::master));
    };
    if (!config.train.exact) {
      single ? single->optimizer().start_from(copy_weights) : copy_weights({});
    } else if (single) {
      single->update(step);
    }
  }
  if (world.rank() != 0) return {};
  return {true, fmt::format("{} agrees with one rank {}, over {} step{} of {} sequences in {}\n",
                            config.parallel.layout.describe(),
                            config.train.exact ? "bit for bit" : "within the tolerance", steps,
                            steps == 1 ? "" : "s", config.train.global_batch,
                            name_of(*config.precision))};
}

}  // namespace triax::train
