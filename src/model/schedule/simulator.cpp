#include "model/schedule/simulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace triax::model {
namespace {

double pass_cost(Action::Kind kind, const StageCost& cost) {
  if (kind == Action::Kind::forward) return cost.forward;
  if (kind == Action::Kind::backward_input) return cost.backward_input;
  if (kind == Action::Kind::backward_weights) return cost.backward_weights;
  return cost.backward_input + cost.backward_weights;
}

// Every time follows from earlier ones by sums and maxima, so ranks may advance in any order.
class Replay {
 public:
  Replay(const ScheduleShape& shape, const Schedule& schedule, const std::vector<StageCost>& costs,
         GroupRule rule)
      : schedule_(schedule), costs_(costs), rule_(rule), ranks_(shape.ranks) {
    for (int rank = 0; rank < shape.ranks; ++rank) awake_.push_back(rank);
    for (; !awake_.empty(); awake_.pop_front()) advance(awake_.front());
    refuse_deadlock();
  }

  double step_time() const { return std::ranges::max_element(ranks_, {}, &RankState::time)->time; }
  std::vector<PassSpan> take_passes(int rank) { return std::move(ranks_[rank].passes); }
  double longest_work() const {
    return std::ranges::max_element(ranks_, {}, &RankState::work)->work;
  }

 private:
  struct PostedGroup {
    const std::vector<Transfer>* transfers;
    double start;  // the earliest, until it has started
    double end;    // the earliest, until none is open
    size_t open;   // transfers that are not yet matched
  };

  struct RankState {
    size_t next = 0;
    double time = 0;
    double work = 0;
    std::vector<PostedGroup> groups;
    size_t started = 0;
    std::vector<PassSpan> passes;
  };

  struct End {
    int rank;
    size_t group;
  };

  // From one rank to another. Its unmatched transfers are all sends or all receives.
  struct Link {
    std::deque<End> waiting;
    double free = 0;
  };

  void advance(int rank) {
    RankState& state = ranks_[rank];
    start_groups(rank);
    for (; state.next < schedule_[rank].size(); ++state.next) {
      const Action& action = schedule_[rank][state.next];
      if (action.kind == Action::Kind::post) {
        state.groups.push_back(
            {&action.transfers, state.time, state.time, action.transfers.size()});
        start_groups(rank);
      } else if (action.kind == Action::Kind::wait) {
        const PostedGroup& group = state.groups.at(action.group);
        if (group.open > 0) return;
        state.time = std::max(state.time, group.end);
      } else {
        const double cost = pass_cost(action.kind, costs_.at(action.stage));
        state.passes.push_back(
            {action.kind, action.stage, action.micro_batch, state.time, state.time + cost});
        state.time += cost;
        state.work += cost;
      }
    }
  }

  void start_groups(int rank) {
    RankState& state = ranks_[rank];
    for (; state.started < state.groups.size(); ++state.started) {
      PostedGroup& group = state.groups[state.started];
      if (rule_ == GroupRule::in_order && state.started > 0) {
        const PostedGroup& before = state.groups[state.started - 1];
        if (before.open > 0) return;
        group.start = std::max(group.start, before.end);
      }
      for (const Transfer& transfer : *group.transfers) offer(transfer, {rank, state.started});
    }
  }

  void offer(const Transfer& transfer, End end) {
    Link& link = links_[transfer.sends() ? std::pair(end.rank, transfer.peer)
                                         : std::pair(transfer.peer, end.rank)];
    if (link.waiting.empty() || link.waiting.front().rank == end.rank) {
      link.waiting.push_back(end);
      return;
    }
    const End other = link.waiting.front();
    link.waiting.pop_front();
    PostedGroup& here = ranks_[end.rank].groups[end.group];
    PostedGroup& there = ranks_[other.rank].groups[other.group];
    link.free = std::max({link.free, here.start, there.start}) +
                costs_.at(std::min(transfer.stage, transfer.other_stage())).message;
    for (PostedGroup* group : {&here, &there}) {
      group->end = std::max(group->end, link.free);
      --group->open;
    }
    awake_.push_back(other.rank);
  }

  void refuse_deadlock() const {
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      const size_t next = ranks_[rank].next;
      if (next == schedule_[rank].size()) continue;
      throw Error("deadlock: rank {} waits for ever at action {}, for its group {}", rank, next,
                  schedule_[rank][next].group);
    }
  }

  const Schedule& schedule_;
  const std::vector<StageCost>& costs_;
  GroupRule rule_;
  std::vector<RankState> ranks_;
  std::map<std::pair<int, int>, Link> links_;  // by sender and receiver
  std::deque<int> awake_;                      // ranks that may be able to go on
};

}  // namespace

std::string spans_json(const std::vector<PassSpan>& spans) {
  using nlohmann::ordered_json;
  const auto rounded = [](double time) { return ordered_json::parse(fmt::format("{:.6g}", time)); };
  ordered_json list = ordered_json::array();
  for (const PassSpan& span : spans) {
    const char* backward = span.kind == Action::Kind::backward_weights ? "W" : "B";
    list.push_back({span.kind == Action::Kind::forward ? "F" : backward, span.stage,
                    span.micro_batch, rounded(span.start), rounded(span.end)});
  }
  return list.dump();
}

Simulation simulate(const ScheduleShape& shape, const Schedule& schedule,
                    const std::vector<StageCost>& costs, GroupRule rule) {
  ensure(std::ssize(schedule) == shape.ranks && std::ssize(costs) == shape.stages(),
         "a simulation has a list for each rank and a cost for each stage");
  Replay replay(shape, schedule, costs, rule);
  Simulation result{.step_time = replay.step_time()};
  if (const double work = replay.longest_work(); work > 0) {
    result.bubble = (result.step_time - work) / work;
  }
  for (int rank = 0; rank < shape.ranks; ++rank) result.passes.push_back(replay.take_passes(rank));
  return result;
}

}  // namespace triax::model
