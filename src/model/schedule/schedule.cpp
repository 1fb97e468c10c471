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
#include "model/schedule/passes.h"

namespace triax::model {
namespace {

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

}  // namespace triax::model
