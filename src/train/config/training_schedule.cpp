#include "train/config/training_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"

namespace triax::train {
namespace {

__extension__ using Wide = __int128;

bool has_reached(Progress progress, Milestone goal) {
  return (goal.unit == Milestone::Unit::steps ? progress.step : progress.tokens) >= goal.count;
}

Milestone length_of(const TrainConfig& train, int64_t epoch_tokens) {
  if (!train.epochs) return train.length;
  const double tokens = std::min(*train.epochs * static_cast<double>(epoch_tokens), 1e18);
  return {Milestone::Unit::tokens, std::max<int64_t>(1, std::llround(tokens))};
}

}  // namespace

TrainingSchedule::TrainingSchedule(const TrainConfig& train, const LrConfig& lr,
                                   int64_t epoch_tokens, Progress anchor, LrAnchor lr_anchor)
    : train_(train),
      lr_(lr),
      anchor_(anchor),
      lr_anchor_(lr_anchor),
      end_(reach(length_of(train, epoch_tokens))),
      warmup_tokens_(lr.warmup_end ? tokens_at(*lr.warmup_end) : end_.tokens / 100),
      decay_tokens_(lr.decay_end ? tokens_at(*lr.decay_end) : end_.tokens) {}

Progress TrainingSchedule::ramp_end() const {
  const int64_t tokens = ramp_increments() > 0 ? train_.batch_ramp->tokens : 0;
  return reach({Milestone::Unit::tokens, std::min(tokens, end_.tokens)});
}

int64_t TrainingSchedule::ramp_increments() const {
  const auto& ramp = train_.batch_ramp;
  return ramp ? ceil_div(train_.global_batch - ramp->start, ramp->step) : 0;
}

// Each size below the full one lasts for an equal share of the ramp's tokens.
int64_t TrainingSchedule::ramp_level(int64_t tokens) const {
  if (!train_.batch_ramp || tokens >= train_.batch_ramp->tokens) return ramp_increments();
  return static_cast<int64_t>(Wide{tokens} * ramp_increments() / train_.batch_ramp->tokens);
}

int64_t TrainingSchedule::batch_size(int64_t tokens) const {
  const int64_t level = ramp_level(tokens);
  if (level == ramp_increments()) return train_.global_batch;
  return train_.batch_ramp->start + level * train_.batch_ramp->step;
}

Progress TrainingSchedule::advance(Progress from, Milestone goal) const {
  const int64_t step_tokens = batch_size(from.tokens) * train_.sequence_length;
  int64_t steps = goal.unit == Milestone::Unit::steps
                      ? goal.count - from.step
                      : ceil_div(goal.count - from.tokens, step_tokens);
  if (const int64_t level = ramp_level(from.tokens); level < ramp_increments()) {
    const Wide scaled = Wide{level + 1} * train_.batch_ramp->tokens + ramp_increments() - 1;
    const auto next_level_tokens = static_cast<int64_t>(scaled / ramp_increments());
    steps = std::min(steps, ceil_div(next_level_tokens - from.tokens, step_tokens));
  }
  return {from.step + steps, from.tokens + steps * step_tokens};
}

Progress TrainingSchedule::reach(Milestone goal) const {
  Progress progress = anchor_;
  while (!has_reached(progress, goal)) progress = advance(progress, goal);
  return progress;
}

int64_t TrainingSchedule::tokens_at(Milestone point) const {
  if (point.unit == Milestone::Unit::tokens) return point.count;
  if (point.count >= anchor_.step) return reach(point).tokens;
  return static_cast<int64_t>(Wide{anchor_.tokens} * point.count / anchor_.step);
}

std::map<int64_t, int64_t> TrainingSchedule::steps_by_batch_size(Progress from) const {
  const Milestone goal{Milestone::Unit::steps, end_.step};
  std::map<int64_t, int64_t> steps;
  while (!has_reached(from, goal)) {
    const Progress next = advance(from, goal);
    steps[batch_size(from.tokens)] += next.step - from.step;
    from = next;
  }
  return steps;
}

std::vector<int64_t> TrainingSchedule::batch_sizes(Progress from) const {
  std::vector<int64_t> sizes;
  for (const auto& [size, steps] : steps_by_batch_size(from)) sizes.push_back(size);
  return sizes;
}

double TrainingSchedule::lr(int64_t tokens) const {
  const double stated = stated_lr(tokens);
  const double stated_then = stated_lr(lr_anchor_.tokens);
  const bool warms_up = lr_anchor_.tokens < warmup_tokens_;
  const bool is_on_course = std::abs(lr_anchor_.lr - stated_then) <= 1e-9 * stated_then;
  if (lr_anchor_.tokens == 0 || is_on_course || (warms_up && tokens >= warmup_tokens_))
    return stated;
  const double goal = warms_up ? lr_.peak : lr_.least;
  if (stated_then == goal) return stated;
  return goal + (stated - goal) * (lr_anchor_.lr - goal) / (stated_then - goal);
}

double TrainingSchedule::stated_lr(int64_t tokens) const {
  const auto now = static_cast<double>(tokens);
  const auto decay_end = static_cast<double>(decay_tokens_);
  auto decay_start = static_cast<double>(warmup_tokens_);
  if (tokens < warmup_tokens_) return lr_.peak * now / decay_start;
  if (lr_.kind == LrConfig::Kind::wsd) {
    decay_start = std::max(decay_start, (1 - lr_.cooldown) * decay_end);
  }
  if (lr_.kind == LrConfig::Kind::constant || now <= decay_start) return lr_.peak;
  if (now >= decay_end) return lr_.least;

  const double done = (now - decay_start) / (decay_end - decay_start);
  const bool cosine = lr_.kind == LrConfig::Kind::cosine;
  const double left = cosine ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1 - done;
  return lr_.least + left * (lr_.peak - lr_.least);
}

int64_t epoch_tokens(const corpus::Dataset& dataset, int64_t sequence_length) {
  int64_t samples = 0;
  for (const corpus::SourceInfo& source : dataset.sources()) {
    if (source.weight > 0) samples += source.samples;
  }
  return samples * sequence_length;
}

}  // namespace triax::train
