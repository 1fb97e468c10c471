// Adds the messages to each rank's order of passes.
//
// All messages of a step are sorted by when they would be made if passes took nominal times and
// transfers took none. Each rank posts its ends of them in that order, one to a group, and posts a
// receive before any pass that nominally ends after the message is made. So sends and receives
// match without tags. Nothing deadlocks, since every action before either end of the first
// unfinished message needs only earlier messages.
#include "model/schedule/schedule.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace triax::model {
namespace {

struct Pass {
  Action::Kind kind;  // neither post nor wait
  int stage;
  int micro_batch;
};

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

// The order in which a rank computes, which is the only difference between kinds of schedule.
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

constexpr size_t most_sends_outstanding = 2;

bool is_forward(const Pass& pass) { return pass.kind == Action::Kind::forward; }

// The stage that a pass gets its input from (side -1) or gives its output to (side 1).
std::optional<int> neighbour(const ScheduleShape& shape, const Pass& pass, int side) {
  const int stage = pass.stage + (is_forward(pass) ? side : -side);
  const bool exists = stage >= 0 && stage < shape.stages();
  if (!exists || pass.kind == Action::Kind::backward_weights) return std::nullopt;
  return stage;
}

// When each pass would end if it started as soon as it could.
class Timetable {
 public:
  explicit Timetable(const ScheduleShape& shape)
      : shape_(shape), ends_(int64_t{2} * shape.stages() * shape.micro_batches, 0) {
    std::vector<Progress> ranks(shape.ranks);
    for (int rank = 0; rank < shape.ranks; ++rank) ranks[rank].passes = order_passes(shape, rank);
    for (bool moved = true; moved;) {
      moved = false;
      for (Progress& rank : ranks) moved |= advance(rank);
    }
    for (const Progress& rank : ranks) {
      ensure(rank.next == rank.passes.size(), "the passes of a schedule can all run");
    }
  }

  static int64_t duration(const Pass& pass) { return pass.kind == Action::Kind::backward ? 2 : 1; }

  // When the input of `pass` is made: 0 if it needs none from another stage.
  int64_t input_time(const Pass& pass) const {
    const auto source = neighbour(shape_, pass, -1);
    return source ? ends_[slot(pass, *source)] : 0;
  }

 private:
  struct Progress {
    std::vector<Pass> passes;
    size_t next = 0;
    int64_t time = 0;
  };

  int64_t slot(const Pass& pass, int stage) const {
    return (int64_t{2} * stage + (is_forward(pass) ? 0 : 1)) * shape_.micro_batches +
           pass.micro_batch;
  }

  bool advance(Progress& rank) {
    const size_t first = rank.next;
    for (; rank.next < rank.passes.size(); ++rank.next) {
      const Pass& pass = rank.passes[rank.next];
      if (neighbour(shape_, pass, -1) && input_time(pass) == 0) break;
      rank.time = std::max(rank.time, input_time(pass)) + duration(pass);
      if (neighbour(shape_, pass, 1)) ends_[slot(pass, pass.stage)] = rank.time;
    }
    return rank.next > first;
  }

  ScheduleShape shape_;
  std::vector<int64_t> ends_;  // of passes that send; 0 until known
};

// A message's sort key.
using MessageKey = std::tuple<int64_t, bool, int>;

// Of messages made at one time, those from further upstream come first, so that a rank posts
// its next receive before it computes. Where an activation and a gradient cross, only one of the
// two receives can be that early: the activation's, since the last stage tends to be the slowest.
MessageKey message_key(int64_t time, const Pass& pass, int sender) {
  return {time, !is_forward(pass), is_forward(pass) ? sender : -sender};
}

class ActionWriter {
 public:
  ActionWriter(const ScheduleShape& shape, const Timetable& timetable, int rank)
      : shape_(shape), passes_(order_passes(shape, rank)), input_groups_(passes_.size()) {
    for (size_t i = 0; i < passes_.size(); ++i) {
      if (const auto source = neighbour(shape, passes_[i], -1)) {
        receives_.emplace_back(message_key(timetable.input_time(passes_[i]), passes_[i], *source),
                               i);
      }
    }
    std::ranges::sort(receives_);

    int64_t time = 0;
    for (size_t i = 0; i < passes_.size(); ++i) {
      time = std::max(time, timetable.input_time(passes_[i])) + Timetable::duration(passes_[i]);
      post_receives_before(message_key(time, passes_[i], passes_[i].stage));
      compute(i);
    }
    wait_for_sends(0);
  }

  std::vector<Action> take() { return std::move(actions_); }

 private:
  void post_receives_before(const MessageKey& key) {
    for (; !receives_.empty() && receives_.front().first < key; receives_.pop_front()) {
      const size_t user = receives_.front().second;
      const Pass& pass = passes_[user];
      const auto kind =
          is_forward(pass) ? Transfer::Kind::receive_activation : Transfer::Kind::receive_gradient;
      input_groups_[user] = post(kind, pass, *neighbour(shape_, pass, -1));
    }
  }

  void compute(size_t index) {
    const Pass& pass = passes_[index];
    const auto target = neighbour(shape_, pass, 1);
    if (target) wait_for_sends(most_sends_outstanding - 1);
    if (input_groups_[index]) wait(*input_groups_[index]);
    actions_.push_back({.kind = pass.kind, .stage = pass.stage, .micro_batch = pass.micro_batch});
    if (!target) return;
    const auto kind =
        is_forward(pass) ? Transfer::Kind::send_activation : Transfer::Kind::send_gradient;
    send_groups_.push_back(post(kind, pass, *target));
  }

  int post(Transfer::Kind kind, const Pass& pass, int other_stage) {
    const Transfer transfer{kind, pass.stage, pass.micro_batch, shape_.rank_of(other_stage)};
    actions_.push_back({.kind = Action::Kind::post, .group = groups_, .transfers = {transfer}});
    return groups_++;
  }

  void wait(int group) { actions_.push_back({.kind = Action::Kind::wait, .group = group}); }

  void wait_for_sends(size_t left) {
    for (; send_groups_.size() > left; send_groups_.pop_front()) wait(send_groups_.front());
  }

  ScheduleShape shape_;
  std::vector<Pass> passes_;
  std::vector<std::optional<int>> input_groups_;        // for each pass
  std::deque<std::pair<MessageKey, size_t>> receives_;  // not yet posted, and the pass of each
  std::deque<int> send_groups_;                         // not yet waited for
  std::vector<Action> actions_;
  int groups_ = 0;
};

void check_shape(const ScheduleShape& shape) {
  ensure(shape.ranks >= 1 && shape.chunks >= 1 && shape.micro_batches >= 0,
         "a schedule has ranks and chunks");
  const bool takes_chunks =
      shape.kind == ScheduleKind::interleaved || shape.kind == ScheduleKind::forward_only;
  ensure(shape.chunks == 1 || (takes_chunks && shape.ranks > 1),
         "only an interleaved or forward-only schedule of several ranks has several chunks");
}

}  // namespace

std::vector<Action> make_actions(const ScheduleShape& shape, int rank) {
  check_shape(shape);
  ensure(rank >= 0 && rank < shape.ranks, "a rank is in its pipeline");
  return ActionWriter(shape, Timetable(shape), rank).take();
}

Schedule make_schedule(const ScheduleShape& shape) {
  check_shape(shape);
  const Timetable timetable(shape);
  Schedule schedule(shape.ranks);
  for (int rank = 0; rank < shape.ranks; ++rank) {
    schedule[rank] = ActionWriter(shape, timetable, rank).take();
  }
  return schedule;
}

std::vector<Range> partition_layers(int layers, int stages, double head_cost) {
  ensure(stages >= 1 && layers >= stages, "every pipeline stage can have a layer");
  if (stages == 1) return {{0, layers}};

  const int others = stages - 1;
  const auto heaviest = [&](int last) {
    return std::max(static_cast<double>(ceil_div(layers - last, others)), last + head_cost);
  };
  int last = 1;
  for (int candidate = 2; candidate <= layers - others; ++candidate) {
    if (heaviest(candidate) <= heaviest(last)) last = candidate;
  }

  const int rest = layers - last;
  std::vector<Range> blocks;
  for (int stage = 0; stage < others; ++stage) {
    const Range from_end = even_part(rest, others, others - 1 - stage);
    blocks.push_back({rest - from_end.end, rest - from_end.begin});
  }
  blocks.push_back({rest, layers});
  return blocks;
}

}  // namespace triax::model
