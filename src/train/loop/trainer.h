// The training loop of one rank. All ranks take the same decisions from the same numbers.
#pragma once

#include <memory>
#include <optional>

#include "model/checkpoint/writer.h"
#include "train/log/profile.h"
#include "train/loop/batch_loader.h"
#include "train/loop/frozen_base.h"
#include "train/loop/reporter.h"
#include "train/loop/stop_watcher.h"
#include "train/loop/train.h"

namespace triax::train {

// Whether the step that a job starts from is due for an evaluation that no job has logged.
bool owes_evaluation(const RunConfig& config, const ResumePoint& start, int64_t last_step);

class Trainer {
 public:
  // All that was settled before the start. It outlives the trainer.
  struct Setup {
    const Job& job;  // with its precision and micro-batch
    const ResumeRequest& resume_request;
    const TrainingSchedule& schedule;
    const Reservation& reservation;
    const Runtime& runtime;
    runtime::Mesh& mesh;
    Profile* profile;  // optional
  };

  // Reserves the rank's memory. The run folder must be locked.
  explicit Trainer(const Setup& setup);

  TrainOutcome run(const ResumePoint& start);

  // In place of `run`, for a job that has no step to take but owes an evaluation.
  void catch_up(const ResumePoint& start);

 private:
  void begin(const ResumePoint& start);
  void restore(const ResumePoint& start);
  // Gives nothing if the step was a spike, and the run has gone back.
  std::optional<StepResult> step();
  void roll_back(const StepResult& spike, Range blamed);
  void count_skip(const StepResult& step);
  // Collective: throws, but only once rank 0 has logged everything and any save has ended.
  void fail(const std::string& message);
  void validate_if_due();
  void evaluate();
  void prepare_for_save();
  void save(bool in_background);
  void report_saved(std::optional<int64_t> step);
  std::string summarise(const StepResult& last);

  // Runs `action` on rank 0's reporter.
  template <typename Action>
  void report(const Action& action) {
    if (reporter_) action(*reporter_);
  }

  Setup setup_;
  const RunConfig& config_;
  const corpus::Dataset& dataset_;
  runtime::Group& world_;
  std::unique_ptr<runtime::Stream> stream_;
  Worker worker_;
  BatchLoader loader_;
  Validation validation_;
  model::CheckpointWriter writer_;
  std::optional<Reporter> reporter_;
  RunState state_;
  model::BaseRecord base_;   // with adapters
  int64_t steps_taken_ = 0;  // by this job
};

}  // namespace triax::train
