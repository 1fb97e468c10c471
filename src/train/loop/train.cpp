#include "train/loop/train.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/folder_lock.h"
#include "base/format.h"
#include "model/engine/engine.h"
#include "model/hf/family.h"
#include "runtime/comm/host.h"
#include "train/config/layout_file.h"
#include "train/log/run_log.h"
#include "train/loop/trainer.h"
#include "train/resume/ending.h"

namespace triax::train {
namespace {

// Why a job that starts at `progress` has no step to take, if so.
std::optional<std::string> nothing_to_do(const RunConfig& config, Progress progress, Progress end) {
  if (progress.step >= end.step) {
    return fmt::format("{}: the run is finished, after {} steps and {} tokens\n",
                       config.output.string(), format_count(progress.step),
                       format_count(progress.tokens));
  }
  if (progress.step < config.train.stop_after.value_or(end.step)) return std::nullopt;
  return fmt::format("{}: the run is at step {}; raise or remove train.stop_after to go on\n",
                     config.output.string(), progress.step);
}

void warn_about(const RunConfig& config, const corpus::Dataset& dataset,
                const TrainingSchedule& schedule, const runtime::Mesh& mesh) {
  for (const std::string& line : dataset.notes()) note("note: " + line);
  if (runtime::tensor_groups_span_nodes(mesh.layout, mesh.nodes)) {
    note(
        "warning: a tensor group spans nodes, which is slow; choose a parallel.tensor that divides "
        "each node's ranks");
  }
  if (const int64_t heads = config.model.block.attention.heads / mesh.layout.tensor;
      heads % mesh.layout.context != 0) {
    note(fmt::format(
        "note: attention is uneven, since context = {} does not divide a tensor rank's {} heads",
        mesh.layout.context, heads));
  }
  try {
    model::export_family(config.model);
  } catch (const InputError& error) {
    note(fmt::format("note: triax export will refuse this run: {}", error.what()));
  }
  if (schedule.ends_in_warmup()) note("note: the run ends before its warm-up does");
  const int64_t batch = config.train.global_batch;
  const int64_t padded = round_up(batch, config.train.micro_batch * mesh.layout.data);
  if (4 * (padded - batch) > padded) {
    note(
        fmt::format("note: each batch of {} is padded to {}; make global_batch a multiple of "
                    "micro_batch x data",
                    batch, padded));
  }
}

}  // namespace

DType precision_on(const runtime::Device& device, const Job& job, runtime::Group& world) {
  runtime::together(world, [&] {
    check_exact_device(job.config, device.own_memory().has_value());
    check_int8_device(job.config, device.multiplies_in_int8());
  });
  if (job.config.precision) return *job.config.precision;
  const DType fastest = model::agree_on_precision(world, device);
  return job.stored_precision == DType::fp32 && !device.own_memory() ? DType::fp32 : fastest;
}

TrainOutcome train(const Job& job, const TrainOptions& options, runtime::Group& world,
                   const Runtime& runtime) {
  const corpus::Dataset& dataset = *job.dataset;
  ensure(job.config.evaluation.has_value() == (job.evaluation != nullptr),
         "an evaluation has its hook");
  Job resolved = job;
  RunConfig& config = resolved.config;
  config.device =
      runtime.device.own_memory() ? runtime::DeviceChoice::cuda : runtime::DeviceChoice::cpu;
  config.precision = precision_on(runtime.device, job, world);

  // A new folder is made only when nothing is left to refuse.
  std::optional<FolderLock> lock;
  const auto take_lock = [&](bool make_folder) {
    runtime::together(world, [&] {
      if (world.rank() != 0 || lock) return;
      check_run_folder(config.output);
      if (make_folder || exists(config.output)) lock.emplace(config.output);
    });
  };
  take_lock(false);
  const ResumeRequest request{config, dataset, options.allow_changes, options.resume_from,
                              !job.config.precision};
  const ResumePoint start = find_resume_point(request, world);
  const Progress progress = start.state.progress;
  const TrainingSchedule schedule(config.train, config.lr,
                                  epoch_tokens(dataset, config.train.sequence_length),
                                  start.state.anchor, start.state.lr_anchor);
  const std::optional<std::string> reason = nothing_to_do(config, progress, schedule.end());
  TrainOutcome idle{.summary = world.rank() == 0 ? reason.value_or("") : ""};
  if (reason) {
    if (!exists(model::checkpoints_folder(config.output))) {
      throw InputError(
          "{}: the branch would have no step to take; lengthen the run, with --allow-changes",
          start.checkpoint->folder().string());
    }
    const bool owes = owes_evaluation(config, start, schedule.end().step);
    runtime::on_first_rank(world, [&] {
      tidy_checkpoints(config, progress.step);
      if (!owes) log_missing_ending(config, progress, progress.step >= schedule.end().step);
      return "";
    });
    if (!owes) return idle;
  }

  const auto profile = options.profile ? std::make_unique<Profile>() : nullptr;
  const std::unique_ptr<runtime::Group> timed_world = profile ? profile->wrap(world) : nullptr;
  runtime::Mesh mesh(profile ? *timed_world : world, config.parallel.layout);
  Workload workload = workload_of(config, schedule, progress);
  workload.validation_sequences = Validation(config, dataset).sequences();
  workload.evaluation = job.evaluation.get();
  const Reservation reservation = plan_memory(config, workload, mesh, runtime.dry_run,
                                              runtime::pools_of(runtime.device, world));
  config.train.micro_batch = reservation.micro_batch;
  if (world.rank() == 0) {
    warn_about(config, dataset, schedule, mesh);
    if (config.save.background && workload.saves_midway && !reservation.background_saves) {
      note("note: saves will pause training, since there is no memory to stage them");
    }
  }

  take_lock(true);
  Trainer trainer({resolved, request, schedule, reservation, runtime, mesh, profile.get()});
  if (!reason) return trainer.run(start);
  trainer.catch_up(start);
  return idle;
}

}  // namespace triax::train
