// What a run tells people and scripts: notes, the live line, metrics and events.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "train/log/run_log.h"
#include "train/log/tensorboard.h"
#include "train/loop/reservation.h"
#include "train/loop/validation.h"
#include "train/resume/resume_point.h"

namespace triax::train {

struct StepResult {
  Progress progress;  // after it
  double loss = 0;
  std::map<std::string, double> other_losses;  // with their weights, by their names in the metrics
  std::vector<double> expert_load;             // as in BatchLoss
  double gradient_norm = 0;
  double lr = 0;
  double tokens_per_second = 0;
};

// Only rank 0 has one.
class Reporter {
 public:
  // Opens the run folder's logs, and describes the job.
  Reporter(const RunConfig& config, const Reservation& reservation, int threads, Progress end);

  void started(const ResumePoint& start);
  void rolled_back(const ResumePoint& start, const StepResult& spike, Range skip);
  void stepped(const StepResult& step);
  void timed_passes(int64_t step, const std::string& passes_json);
  void skipped(const StepResult& step);
  void validated(Progress progress, const ValidationLoss& loss);
  void evaluating(int64_t step, double share_done);
  void evaluated(Progress progress, const EvaluationReport& report, double seconds);
  void about_to_save() { log_.sync(); }
  void save_began(int64_t step, double pause_seconds);
  void saved(int64_t step);
  void stopped(int64_t step, const std::string& reason);
  void finished(Progress progress);

 private:
  std::string from_output(const Path& path) const { return proximate(path, output_).string(); }
  void note_damage(const ResumePoint& start);

  Path output_;
  std::optional<Path> from_;
  Progress end_;
  int64_t peak_bytes_;
  double token_flops_;
  RunLog log_;
  TensorboardLog tensorboard_;
  LiveLine line_;
  std::optional<double> smooth_rate_;  // tokens a second
};

}  // namespace triax::train
