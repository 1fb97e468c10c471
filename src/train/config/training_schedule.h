// A run's length, batch sizes and learning rates, as functions of the tokens trained so far.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "train/config/run_config.h"

namespace triax::train {

struct Progress {
  int64_t step = 0;
  int64_t tokens = 0;

  bool operator==(const Progress&) const = default;
};

// Where a resume changed the settings, and the learning rate that the run had there.
struct LrAnchor {
  int64_t tokens = 0;  // 0 if there is none
  double lr = 0;
};

class TrainingSchedule {
 public:
  // `anchor` is where the present batch settings took effect: the start, unless they were changed
  // on a resume. Steps convert to tokens from there.
  TrainingSchedule(const TrainConfig& train, const LrConfig& lr, int64_t epoch_tokens,
                   Progress anchor, LrAnchor lr_anchor = {});

  // A run given in tokens or epochs ends with the step that reaches them.
  Progress end() const { return end_; }

  // Where the batch has its full size, or the run ends.
  Progress ramp_end() const;

  // Sequences in the step that follows `tokens`.
  int64_t batch_size(int64_t tokens) const;
  // Each size that a step after `from` has, rising.
  std::vector<int64_t> batch_sizes(Progress from) const;
  // The same, with the number of steps that have it.
  std::map<int64_t, int64_t> steps_by_batch_size(Progress from) const;

  // The rate of the step that ends at `tokens`. After an anchor, the rest of the warm-up or of the
  // decay is rescaled to start at the anchor's rate.
  double lr(int64_t tokens) const;
  bool ends_in_warmup() const { return warmup_tokens_ > end_.tokens; }

 private:
  double stated_lr(int64_t tokens) const;
  int64_t ramp_increments() const;
  int64_t ramp_level(int64_t tokens) const;
  // Goes on until the batch size changes or `goal` is reached.
  Progress advance(Progress from, Milestone goal) const;
  Progress reach(Milestone goal) const;
  int64_t tokens_at(Milestone point) const;

  TrainConfig train_;
  LrConfig lr_;
  Progress anchor_;
  LrAnchor lr_anchor_;
  Progress end_;
  int64_t warmup_tokens_;
  int64_t decay_tokens_;
};

// Tokens in one pass over the sources that have a weight.
int64_t epoch_tokens(const corpus::Dataset& dataset, int64_t sequence_length);

}  // namespace triax::train
