#include "model/schedule/passes.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace triax::model {
namespace {

// Micro-batches go through the chunks in rounds. A round of at least `ranks` keeps every rank busy
// while its first micro-batch travels round, so a remainder is dealt among the full rounds.
int round_count(const ScheduleShape& shape) {
  return std::max(1, shape.micro_batches / shape.ranks);
}

// One pass of `kind` for each of the rank's stages and each micro-batch.
std::vector<Pass> sweep(const ScheduleShape& shape, int rank, Action::Kind kind) {
  std::vector<Pass> passes;
  for (int round = 0; round < round_count(shape); ++round) {
    const Range members = even_part(shape.micro_batches, round_count(shape), round);
    for (int turn = 0; turn < shape.chunks; ++turn) {
      const int chunk = kind == Action::Kind::forward ? turn : shape.chunks - 1 - turn;
      for (auto member = static_cast<int>(members.begin); member < members.end; ++member) {
        passes.push_back({kind, chunk * shape.ranks + rank, member});
      }
    }
  }
  return passes;
}

// How far the forward passes run ahead of the backward ones.
int64_t warm_up(const ScheduleShape& shape, int rank) {
  const int later_ranks = shape.ranks - rank - 1;
  if (shape.kind == ScheduleKind::gpipe) return shape.micro_batches;
  if (shape.chunks == 1) return later_ranks;
  return 2 * later_ranks + (shape.chunks - 1) * ceil_div(shape.micro_batches, round_count(shape));
}

}  // namespace

std::vector<Pass> order_passes(const ScheduleShape& shape, int rank) {
  std::vector<Pass> forwards = sweep(shape, rank, Action::Kind::forward);
  if (shape.kind == ScheduleKind::forward_only) return forwards;

  const bool split = shape.kind == ScheduleKind::zero_bubble;
  const std::vector<Pass> backwards =
      sweep(shape, rank, split ? Action::Kind::backward_input : Action::Kind::backward);
  const int64_t count = std::ssize(forwards);
  const int64_t ahead = std::min(warm_up(shape, rank), count);
  // ZB-H1 spends the memory that 1F1B leaves unused on later ranks on delaying weight gradients.
  const int delay = split ? rank : 0;

  std::vector<Pass> passes(forwards.begin(), forwards.begin() + ahead);
  for (int turn = 0; turn < count + delay; ++turn) {
    if (turn + ahead < count) passes.push_back(forwards[turn + ahead]);
    if (turn < count) passes.push_back(backwards[turn]);
    if (split && turn >= delay) {
      passes.push_back({Action::Kind::backward_weights, rank, turn - delay});
    }
  }
  return passes;
}

}  // namespace triax::model
