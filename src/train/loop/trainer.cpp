#include "train/loop/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "model/load/new_rows.h"
#include "runtime/comm/host.h"
#include "train/log/profile.h"
#include "train/loop/spike_guard.h"

namespace triax::train {
namespace {

// Of each job. The first is slower, since it warms the caches and plans the products.
constexpr int64_t pictured_step = 2;

std::unique_ptr<runtime::Stream> open_compute_stream(const Runtime& runtime, Profile* profile) {
  std::unique_ptr<runtime::Stream> stream = runtime.device.open_stream(runtime.threads);
  return profile ? profile->wrap(std::move(stream)) : std::move(stream);
}

bool evaluation_is_due(const RunConfig& config, int64_t step, int64_t last_step) {
  return config.evaluation && step > 0 &&
         (step % config.evaluation->every == 0 || step >= last_step);
}

}  // namespace

bool owes_evaluation(const RunConfig& config, const ResumePoint& start, int64_t last_step) {
  return evaluation_is_due(config, start.state.progress.step, last_step) && !start.is_evaluated;
}

Trainer::Trainer(const Setup& setup)
    : setup_(setup),
      config_(setup.job.config),
      dataset_(*setup.job.dataset),
      world_(setup.mesh.world),
      stream_(open_compute_stream(setup.runtime, setup.profile)),
      worker_(config_, setup.mesh, setup.runtime.device, *stream_, setup.reservation.own.reserved),
      loader_(dataset_, setup.schedule, worker_),
      validation_(config_, dataset_),
      writer_(world_, {model::checkpoints_folder(config_.output),
                       {config_.save.keep, config_.save.keep_every},
                       config_.parallel.timeout}) {}

TrainOutcome Trainer::run(const ResumePoint& start) {
  begin(start);
  const Progress end = setup_.schedule.end();
  StopWatcher watcher(config_.output, config_.train.time_limit, setup_.runtime.job_clock,
                      setup_.runtime.signal);
  StepResult last;
  std::optional<std::string> interruption;
  for (bool ends = false; !ends;) {
    prepare_for_save();
    const std::optional<StepResult> result = step();
    if (!result) continue;
    last = *result;
    const int64_t step = last.progress.step;
    interruption = step == end.step ? std::nullopt : watcher.check(world_);
    // A job that must stop leaves any validation or evaluation that is due to the next one.
    if (!interruption) validate_if_due();
    ends = interruption || step == end.step || step == config_.train.stop_after;
    // Saves of a model that has diverged would push the good ones out.
    const bool save_is_due = step % config_.save.every == 0 && state_.skipped_in_a_row == 0;
    if (ends || save_is_due) save(!ends && setup_.reservation.background_saves);
    const bool evaluates = !interruption && evaluation_is_due(config_, step, end.step);
    // An evaluation can be long, so the step is safe on disk before it begins.
    report_saved(ends || evaluates ? writer_.finish() : writer_.poll());
    if (evaluates) evaluate();
  }

  const bool finished = last.progress.step == end.step;
  report([&](Reporter& reporter) {
    watcher.acknowledge();
    if (finished) return reporter.finished(end);
    reporter.stopped(last.progress.step, interruption.value_or("train.stop_after"));
  });
  if (finished && state_.skipped_in_a_row > 0) {
    fail("the run's last step was not finite, so its model may have diverged");
  }
  return {.interrupted = interruption.has_value(), .summary = summarise(last)};
}

void Trainer::catch_up(const ResumePoint& start) {
  begin(start);
  worker_.store().wait_for_weights();
  report([&](Reporter& reporter) {
    if (state_.progress.step >= setup_.schedule.end().step)
      return reporter.finished(state_.progress);
    reporter.stopped(state_.progress.step, "train.stop_after");
  });
}

void Trainer::begin(const ResumePoint& start) {
  restore(start);
  const Progress end = setup_.schedule.end();
  if (world_.rank() == 0)
    reporter_.emplace(config_, setup_.reservation, setup_.runtime.threads, end);
  report([&](Reporter& reporter) { reporter.started(start); });
  validate_if_due();
  if (owes_evaluation(config_, start, end.step)) evaluate();
}

void Trainer::restore(const ResumePoint& start) {
  state_ = start.state;
  loader_.restart(state_);
  Optimizer& optimizer = worker_.optimizer();
  if (config_.model.lora) {
    base_ = restore_with_base(setup_.job, start, optimizer, world_, *stream_);
  } else if (start.checkpoint) {
    optimizer.restore([&](std::span<const TensorSlice> slices) {
      model::load_together(start.checkpoint->loader(), world_, slices, *stream_,
                           config_.parallel.timeout);
    });
  } else if (const auto& source = setup_.job.source) {
    optimizer.start_from([&](std::span<const TensorSlice> slices) {
      model::load_with_new_rows(*source, world_, slices, *stream_, config_.parallel.timeout);
    });
  } else {
    optimizer.initialise(config_.seed, setup_.runtime.threads);
  }
}

std::optional<StepResult> Trainer::step() {
  if (setup_.profile) setup_.profile->begin_step();
  const Stopwatch clock;
  const Progress before = state_.progress;
  const int64_t first_sample = state_.blend.samples;
  LoadedStep next;
  // A damaged token file fails only on the ranks that read it.
  runtime::together(world_, [&] { next = loader_.take(); });
  const int64_t tokens = next.batch.sequences.size() * config_.train.sequence_length;
  state_.blend = next.blend;
  state_.progress = {before.step + 1, before.tokens + tokens};

  StepResult result{.progress = state_.progress, .lr = setup_.schedule.lr(state_.progress.tokens)};
  state_.lr = result.lr;
  std::optional<PassRecorder> recorder;
  if (++steps_taken_ == pictured_step) recorder.emplace(worker_.engine(), setup_.mesh, *stream_);
  const auto loss = worker_.start_gradients(next.batch, before.tokens);
  result.gradient_norm = worker_.optimizer().gradient_norm();  // the step's one wait for the device
  const BatchLoss terms = loss();
  result.loss = terms.cross_entropy;
  if (config_.train.z_loss > 0) result.other_losses["z_loss"] = terms.z_loss;
  if (config_.train.balance_loss > 0.0) result.other_losses["balance_loss"] = terms.balance_loss;
  if (config_.train.router_z_loss > 0.0) result.other_losses["router_z_loss"] = terms.router_z_loss;
  result.expert_load = terms.expert_load;
  const bool finite = std::isfinite(result.loss) && std::isfinite(result.gradient_norm);
  if (finite) {
    worker_.optimizer().update(result.lr, result.gradient_norm, ++state_.updates);
    state_.skipped_in_a_row = 0;
  }
  result.tokens_per_second = static_cast<double>(tokens) / clock.seconds();
  if (setup_.profile) setup_.profile->end_step();
  runtime::print_notes(*stream_, world_);

  if (recorder) {
    const std::string passes = recorder->gather();
    recorder.reset();
    report([&](Reporter& reporter) { reporter.timed_passes(result.progress.step, passes); });
  }
  report([&](Reporter& reporter) { reporter.stepped(result); });
  if (!finite) count_skip(result);
  if (!finite || !config_.spike_guard) return result;
  const auto blamed = watch_loss(*config_.spike_guard, {result.loss, first_sample}, state_.recent);
  if (!blamed) return result;
  roll_back(result, {*blamed, state_.blend.samples});
  return std::nullopt;
}

void Trainer::count_skip(const StepResult& step) {
  report([&](Reporter& reporter) { reporter.skipped(step); });
  if (++state_.skipped_in_a_row < config_.train.max_skipped_steps) return;
  fail(fmt::format(
      "step {}: the loss or the gradient was not finite for {} steps in a row; lower optimizer.lr, "
      "or lengthen the warm-up",
      step.progress.step, state_.skipped_in_a_row));
}

void Trainer::roll_back(const StepResult& spike, Range blamed) {
  report_saved(writer_.finish());
  if (state_.rollbacks >= config_.spike_guard->max_rollbacks) {
    fail(fmt::format(
        "step {}: the loss spiked to {:.4f}, and the run has used its {} rollbacks; lower "
        "optimizer.lr, or raise spike_guard.max_rollbacks",
        spike.progress.step, spike.loss, state_.rollbacks));
  }
  ResumePoint start = find_resume_point(setup_.resume_request, world_);
  // What the checkpoint has already trained on stays part of the run.
  const Range skip{std::max(blamed.begin, start.state.blend.samples), blamed.end};
  std::erase_if(start.state.skips, [&](Range old) { return intersect(old, skip) == old; });
  start.state.skips.push_back(skip);
  start.state.rollbacks = state_.rollbacks + 1;
  report([&](Reporter& reporter) { reporter.rolled_back(start, spike, skip); });
  restore(start);
}

void Trainer::fail(const std::string& message) {
  report_saved(writer_.finish());
  worker_.store().wait_for_weights();
  runtime::together(world_, [&] { throw Error(message); });
}

void Trainer::validate_if_due() {
  const int64_t step = state_.progress.step;
  const bool is_due = step % config_.validation.every == 0 || step == setup_.schedule.end().step;
  if (!is_due || validation_.sequences() == 0) return;
  if (std::exchange(state_.validated_step, step) == step) return;
  const ValidationLoss loss = validation_.run(worker_);
  report([&](Reporter& reporter) { reporter.validated(state_.progress, loss); });
}

void Trainer::evaluate() {
  const Stopwatch clock;
  const auto show = [&](double done) {
    report([&](Reporter& reporter) { reporter.evaluating(state_.progress.step, done); });
  };
  EvaluationReport result;
  worker_.with_model(
      [&](const model::ForwardPass& pass) { result = setup_.job.evaluation->run(pass, show); });
  report([&](Reporter& reporter) { reporter.evaluated(state_.progress, result, clock.seconds()); });
}

void Trainer::prepare_for_save() {
  const int64_t next = state_.progress.step + 1;
  const bool is_last = next == setup_.schedule.end().step || next == config_.train.stop_after;
  if (!setup_.reservation.background_saves || next % config_.save.every != 0 || is_last) return;
  writer_.prepare_staging(setup_.reservation.own.staging);
}

void Trainer::save(bool in_background) {
  const Stopwatch pause;
  report_saved(writer_.finish());
  model::Snapshot snapshot{.step = state_.progress.step,
                           .slices = worker_.optimizer().slices_to_save()};
  report([&](Reporter& reporter) {
    reporter.about_to_save();
    snapshot.state = format_state(state_);
    const Job& job = setup_.job;
    snapshot.files = model::model_files(config_.model, job.tokenizer, job.special_tokens(),
                                        job.companions(), base_);
  });
  writer_.save(std::move(snapshot), *stream_, in_background);
  report([&](Reporter& reporter) { reporter.save_began(state_.progress.step, pause.seconds()); });
}

void Trainer::report_saved(std::optional<int64_t> step) {
  if (step) report([&](Reporter& reporter) { reporter.saved(*step); });
}

std::string Trainer::summarise(const StepResult& last) {
  const ProfileReport profile = setup_.profile ? setup_.profile->report(world_) : ProfileReport();
  if (world_.rank() != 0) return {};
  std::string summary = fmt::format(
      "step {}, {} tokens, loss {:.4f}: {}\n", last.progress.step,
      format_count(last.progress.tokens), last.loss,
      model::step_folder(model::checkpoints_folder(config_.output), last.progress.step).string());
  if (!setup_.profile) return summary;
  const Path trace = config_.output / "triax-profile.json";
  write_file(trace, profile.trace);
  return fmt::format("{}\n{}\ntrace for Perfetto: {}\n", summary, profile.table, trace.string());
}

}  // namespace triax::train
