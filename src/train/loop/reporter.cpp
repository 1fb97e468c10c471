#include "train/loop/reporter.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/machine.h"
#include "train/config/model_name.h"
#include "train/config/run_fields.h"
#include "train/config/step_flops.h"

namespace triax::train {
namespace {

void describe_job(const RunConfig& config, const Reservation& reservation, int threads,
                  Progress end) {
  const runtime::Layout& layout = config.parallel.layout;
  note(fmt::format("model: {} in {}; {} steps, {} tokens", model::describe_parameters(config.model),
                   name_of(*config.precision), format_count(end.step), format_count(end.tokens)));
  if (const auto& lora = config.model.lora) {
    note(fmt::format("adapters: {} parameters of rank {} learn, and the model's are frozen",
                     format_count(model::adapter_parameters(*lora, config.model)), lora->rank));
  }
  std::string stages;
  for (const Range blocks : layout.pipeline > 1 ? stage_blocks(config) : std::vector<Range>()) {
    stages += (stages.empty() ? "; stages of " : "+") + std::to_string(blocks.size());
  }
  note(fmt::format("layout: {}, {} thread{} a rank, micro-batch {}{}", layout.describe(), threads,
                   threads == 1 ? "" : "s", config.train.micro_batch,
                   stages.empty() ? "" : stages + " layers"));
  const MemoryNeed& need = reservation.fullest;
  note(fmt::format(
      "memory: {} on the fullest rank (weights {}, gradients {}, optimizer {}, activations {}){}",
      format_bytes(need.reserved), format_bytes(need.weights), format_bytes(need.gradients),
      format_bytes(need.optimizer), format_bytes(need.activations()),
      reservation.background_saves ? ", and " + format_bytes(need.staging) + " during a save"
                                   : ""));
}

}  // namespace

Reporter::Reporter(const RunConfig& config, const Reservation& reservation, int threads,
                   Progress end)
    : output_(config.output),
      from_(config.from),
      end_(end),
      peak_bytes_(reservation.fullest.reserved),
      token_flops_(step_flops(config, false) /
                   static_cast<double>(config.train.global_batch * config.train.sequence_length)),
      log_(config.output, resolved_config(config), config.file),
      tensorboard_(config.output / "tensorboard") {
  describe_job(config, reservation, threads, end);
}

void Reporter::note_damage(const ResumePoint& start) {
  for (const model::SetAside& damaged : start.damaged) {
    log_.add_event(Event::damaged_checkpoint, damaged.step,
                   {{"cause", damaged.cause}, {"moved_to", from_output(damaged.moved_to)}});
  }
}

void Reporter::started(const ResumePoint& start) {
  const int64_t step = start.state.progress.step;
  log_.begin_segment(start.state);
  tensorboard_.go_on_from(step);
  note_damage(start);
  if (!start.checkpoint) {
    LogFields fields = {{"peak_bytes", peak_bytes_}, {"flops_per_token", token_flops_}};
    if (from_) {
      note("starting from the weights of " + from_->string());
      fields["from"] = name_seen_from(output_, *from_);
    }
    return log_.add_event(Event::start, step, fields);
  }

  const std::string folder = start.checkpoint->folder().string();
  note(fmt::format("resuming after step {} from {}", format_count(step), folder));
  std::vector<std::string> changes;
  for (const Change& change : start.changes) {
    note("changed " + changes.emplace_back(change.describe()));
  }
  log_.add_event(Event::resume, step,
                 {{"checkpoint", from_output(folder)},
                  {"changes", changes},
                  {"peak_bytes", peak_bytes_},
                  {"flops_per_token", token_flops_}});
}

void Reporter::rolled_back(const ResumePoint& start, const StepResult& spike, Range skip) {
  const int64_t step = start.state.progress.step;
  log_.begin_segment(start.state);
  tensorboard_.go_on_from(step);
  note_damage(start);
  note(fmt::format("step {}: the loss spiked to {:.4f}; going back to step {} to skip {} samples",
                   spike.progress.step, spike.loss, step, skip.size()));
  log_.add_event(Event::rollback, spike.progress.step,
                 {{"loss", spike.loss},
                  {"to_step", step},
                  {"first_skipped_sample", skip.begin},
                  {"skipped_samples", skip.size()}});
}

void Reporter::stepped(const StepResult& step) {
  LogFields metrics = {{"tokens", step.progress.tokens},
                       {"loss", step.loss},
                       {"grad_norm", step.gradient_norm},
                       {"lr", step.lr},
                       {"tokens_per_s", step.tokens_per_second}};
  for (const auto& [name, value] : step.other_losses) {
    metrics[name] = value;
    tensorboard_.add(step.progress.step, {{"train/" + name, value}});
  }
  for (size_t layer = 0; const double load : step.expert_load) {
    metrics["expert_load"].push_back(std::round(1000 * load) / 1000);
    tensorboard_.add(step.progress.step, {{fmt::format("expert_load/{}", layer++), load}});
  }
  log_.add_metrics(step.progress.step, metrics);
  tensorboard_.add(step.progress.step, {{"train/tokens", step.progress.tokens},
                                        {"train/loss", step.loss},
                                        {"train/grad_norm", step.gradient_norm},
                                        {"train/lr", step.lr},
                                        {"train/tokens_per_s", step.tokens_per_second}});
  const double rate =
      0.8 * smooth_rate_.value_or(step.tokens_per_second) + 0.2 * step.tokens_per_second;
  smooth_rate_ = rate;
  line_.show(fmt::format(
      "step {}/{}  loss {:.4f}  {} tokens/s  {}  {} left", step.progress.step, end_.step, step.loss,
      format_count(std::llround(rate)), format_bytes(peak_resident_memory()),
      format_duration(static_cast<double>(end_.tokens - step.progress.tokens) / rate)));
}

void Reporter::timed_passes(int64_t step, const std::string& passes_json) {
  write_file(output_ / "triax-passes.json",
             fmt::format("{{\"step\":{},\"passes\":{}}}\n", step, passes_json));
}

void Reporter::skipped(const StepResult& step) {
  note(fmt::format("step {}: skipped, since the loss or the gradient is not finite",
                   step.progress.step));
  log_.add_event(Event::skip, step.progress.step,
                 {{"loss", step.loss}, {"grad_norm", step.gradient_norm}});
}

void Reporter::validated(Progress progress, const ValidationLoss& loss) {
  std::string sets;
  for (const auto& [name, value] : loss.by_set) {
    sets += fmt::format("{}{} {:.4f}", sets.empty() ? "" : ", ", name, value);
  }
  note(fmt::format("step {}: validation loss {:.4f}{}", progress.step, loss.blended,
                   loss.by_set.size() > 1 ? " (" + sets + ")" : ""));
  log_.add_event(Event::validation, progress.step,
                 {{"tokens", progress.tokens}, {"loss", loss.blended}, {"sources", loss.by_set}});
  tensorboard_.add(progress.step, {{"validation/loss", loss.blended}});
  for (const auto& [name, value] : loss.by_set) {
    tensorboard_.add(progress.step, {{"validation/sources/" + name, value}});
  }
}

void Reporter::evaluating(int64_t step, double share_done) {
  line_.show(fmt::format("step {}/{}  evaluating {:.0f}%", step, end_.step, 100 * share_done));
}

void Reporter::evaluated(Progress progress, const EvaluationReport& report, double seconds) {
  note(fmt::format("step {}: evaluation: {}", progress.step, report.summary));
  log_.add_event(Event::evaluation, progress.step,
                 {{"tokens", progress.tokens},
                  {"seconds", seconds},
                  {"results", LogFields::parse(report.results)}});
  for (const auto& [name, value] : report.metrics) {
    tensorboard_.add(progress.step, {{"evaluation/" + name, value}});
  }
}

void Reporter::save_began(int64_t step, double pause_seconds) {
  log_.add_event(Event::save, step, {{"pause_seconds", pause_seconds}});
}

void Reporter::saved(int64_t step) {
  const std::string folder = model::step_folder(model::checkpoints_folder(output_), step).string();
  note(fmt::format("step {}: saved {}", step, folder));
  log_.add_event(Event::saved, step, {{"checkpoint", from_output(folder)}});
}

void Reporter::stopped(int64_t step, const std::string& reason) {
  note(fmt::format("stopped at step {} of {} ({}); train again to go on", step, end_.step, reason));
  log_.add_event(Event::stop, step, {{"reason", reason}});
}

void Reporter::finished(Progress progress) {
  log_.add_event(Event::finish, progress.step, {{"tokens", progress.tokens}});
}

}  // namespace triax::train
