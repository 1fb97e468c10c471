#include "model/schedule/schedule.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/random.h"
#include "model/schedule/simulator.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace model;

using enum ScheduleKind;
using Step = Action::Kind;
using enum Transfer::Kind;

constexpr ScheduleKind all_kinds[] = {gpipe, one_f_one_b, interleaved, zero_bubble, forward_only};
constexpr GroupRule both_rules[] = {GroupRule::concurrent, GroupRule::in_order};

std::string describe(const ScheduleShape& shape) {
  return fmt::format("kind {}, {} ranks, {} chunks, {} micro-batches", static_cast<int>(shape.kind),
                     shape.ranks, shape.chunks, shape.micro_batches);
}

// Every valid shape up to these sizes.
std::vector<ScheduleShape> small_shapes(int most_ranks, int most_micro_batches) {
  std::vector<ScheduleShape> shapes;
  for (const ScheduleKind kind : all_kinds) {
    for (int ranks = 1; ranks <= most_ranks; ++ranks) {
      const int most_chunks = ranks > 1 && (kind == interleaved || kind == forward_only) ? 3 : 1;
      for (int chunks = 1; chunks <= most_chunks; ++chunks) {
        for (int count = 1; count <= most_micro_batches; ++count) {
          shapes.push_back({kind, ranks, chunks, count});
        }
      }
    }
  }
  return shapes;
}

// Passes as letters (Forward, Backward, Input, Weights) with their micro-batch and a ' for each
// chunk; with `messages`, also sends, receives and waits, with their group.
std::string spell(const std::vector<Action>& actions, int ranks, bool messages = false) {
  std::string text;
  for (const Action& action : actions) {
    if (action.kind != Step::post && action.kind != Step::wait) {
      text += fmt::format("{}{}{} ", "FBIW"[static_cast<int>(action.kind)], action.micro_batch,
                          std::string(action.stage / ranks, '\''));
    } else if (messages) {
      const bool waits = action.kind == Step::wait;
      const char* post = !waits && action.transfers[0].sends() ? "send" : "receive";
      text += fmt::format("{}{} ", waits ? "wait" : post, action.group);
    }
  }
  return text;
}

std::string passes_of(const ScheduleShape& shape, int rank) {
  return spell(make_actions(shape, rank), shape.ranks);
}

// The most that a rank has at one time.
struct RankPeaks {
  int in_flight = 0;  // micro-batches between forward and the end of backward, once for each chunk
  int receives = 0;   // posted and not yet used by a pass
  int sends = 0;      // posted and not yet waited for
};

RankPeaks measure_peaks(const ScheduleShape& shape, const std::vector<Action>& actions) {
  RankPeaks now;
  RankPeaks peaks;
  std::vector<int> sends_in_group;
  for (const Action& action : actions) {
    switch (action.kind) {
      case Action::Kind::post:
        sends_in_group.push_back(std::ranges::count_if(action.transfers, &Transfer::sends));
        now.sends += sends_in_group.back();
        now.receives += std::ssize(action.transfers) - sends_in_group.back();
        break;
      case Action::Kind::wait:
        now.sends -= sends_in_group[action.group];
        break;
      case Action::Kind::forward:
        now.in_flight = shape.kind == ScheduleKind::forward_only ? 1 : now.in_flight + 1;
        if (action.stage > 0) --now.receives;
        break;
      case Action::Kind::backward:
        --now.in_flight;
        [[fallthrough]];
      case Action::Kind::backward_input:
        if (action.stage + 1 < shape.stages()) --now.receives;
        break;
      case Action::Kind::backward_weights:
        --now.in_flight;
        break;
    }
    peaks = {std::max(peaks.in_flight, now.in_flight), std::max(peaks.receives, now.receives),
             std::max(peaks.sends, now.sends)};
  }
  return peaks;
}

Simulation simulate_evenly(const ScheduleShape& shape, StageCost cost, GroupRule rule) {
  return simulate(shape, make_schedule(shape), std::vector(shape.stages(), cost), rule);
}

std::string fault_in(const ScheduleShape& shape, const Schedule& schedule) {
  try {
    check_schedule(shape, schedule);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Schedule, OrdersPassesAsPublished) {
  EXPECT_EQ(passes_of({gpipe, 2, 1, 3}, 1), "F0 F1 F2 B0 B1 B2 ");
  EXPECT_EQ(passes_of({one_f_one_b, 3, 1, 4}, 0), "F0 F1 F2 B0 F3 B1 B2 B3 ");
  EXPECT_EQ(passes_of({one_f_one_b, 3, 1, 4}, 2), "F0 B0 F1 B1 F2 B2 F3 B3 ");
  EXPECT_EQ(passes_of({interleaved, 2, 2, 4}, 1),
            "F0 F1 F0' B0' F1' B1' F2 B0 F3 B1 F2' B2' F3' B3' B2 B3 ");
  EXPECT_EQ(passes_of({zero_bubble, 3, 1, 4}, 1), "F0 F1 I0 F2 I1 W0 F3 I2 W1 I3 W2 W3 ");
  EXPECT_EQ(passes_of({forward_only, 2, 2, 3}, 0), "F0 F1 F2 F0' F1' F2' ");
}

TEST(Schedule, ReceivesEarlyAndWaitsForSendsLate) {
  EXPECT_EQ(spell(make_actions({forward_only, 3, 1, 3}, 1), 3, true),
            "receive0 receive1 wait0 F0 send2 receive3 wait1 F1 send4 wait2 wait3 F2 send5 wait4 "
            "wait5 ");
  EXPECT_EQ(spell(make_actions({one_f_one_b, 1, 1, 2}, 0), 1, true), "F0 B0 F1 B1 ");
}

TEST(Schedule, IsSoundAndBoundedInEverySmallShape) {
  for (const ScheduleShape& shape : small_shapes(7, 23)) {
    SCOPED_TRACE(describe(shape));
    const Schedule schedule = make_schedule(shape);
    ASSERT_EQ(fault_in(shape, schedule), "");
    const int last = shape.ranks - 1;
    ASSERT_EQ(spell(make_actions(shape, last), shape.ranks, true),
              spell(schedule[last], shape.ranks, true));
    std::vector<RankPeaks> peaks;
    for (const auto& actions : make_schedule(shape)) peaks.push_back(measure_peaks(shape, actions));
    for (int rank = 0; rank < shape.ranks; ++rank) {
      ASSERT_LE(peaks[rank].sends, 2);
      ASSERT_LE(peaks[rank].receives, shape.chunks == 1 ? 2 : 2 * shape.ranks + 1);
      if (shape.kind == interleaved && shape.chunks > 1) continue;
      const int most = shape.kind == gpipe          ? shape.micro_batches
                       : shape.kind == zero_bubble  ? shape.ranks
                       : shape.kind == forward_only ? 1
                                                    : shape.ranks - rank;
      ASSERT_EQ(peaks[rank].in_flight, std::min(most, shape.micro_batches));
    }
  }
}

TEST(Schedule, IsSoundInDrawnShapesThePapersAndAtHundredsOfRanks) {
  std::vector<ScheduleShape> shapes = {{interleaved, 35, 3, 240}, {interleaved, 200, 2, 401}};
  for (const ScheduleKind kind : all_kinds) {
    shapes.push_back({kind, 35, 1, 240});
    shapes.push_back({kind, 300, 1, 350});
  }
  for (uint64_t trial = 0; trial < 100; ++trial) {
    const auto draw = [&](int place, int count) {
      return static_cast<int>(random_bits(trial, place) % count);
    };
    const ScheduleKind kind = all_kinds[trial % 5];
    const int chunks = kind == interleaved || kind == forward_only ? 1 + draw(0, 6) : 1;
    shapes.push_back({kind, 2 + draw(1, 30), chunks, 1 + draw(2, 100)});
  }
  for (const ScheduleShape& shape : shapes) {
    EXPECT_EQ(fault_in(shape, make_schedule(shape)), "") << describe(shape);
  }
}

TEST(Schedule, RefusesChunksWhereTheyMeanNothing) {
  EXPECT_THROW(make_schedule({one_f_one_b, 2, 2, 4}), Error);
  EXPECT_THROW(make_schedule({interleaved, 1, 2, 4}), Error);
}

TEST(Simulator, GivesThePublishedBubbles) {
  for (const ScheduleShape& shape : small_shapes(7, 23)) {
    const bool fills = shape.micro_batches >= shape.ranks;
    if (!fills && (shape.chunks > 1 || shape.kind == zero_bubble)) continue;
    const double bubble = (shape.ranks - 1.0) / (shape.chunks * shape.micro_batches);
    for (const GroupRule rule : both_rules) {
      ASSERT_NEAR(simulate_evenly(shape, {1, 1, 1}, rule).bubble,
                  shape.kind == zero_bubble ? bubble / 3 : bubble, 1e-12)
          << describe(shape);
    }
    if (shape.kind == zero_bubble) continue;
    ASSERT_NEAR(simulate_evenly(shape, {1, 1.7, 0.9}, GroupRule::concurrent).bubble, bubble, 1e-12)
        << describe(shape);
  }
  const Simulation paper = simulate_evenly({one_f_one_b, 35, 1, 240}, {1, 1, 1}, both_rules[1]);
  EXPECT_EQ(paper.step_time, 3 * (240 + 35 - 1));
}

TEST(Simulator, CountsEachStagesOwnCostsAndMessages) {
  const std::vector<StageCost> costs = {{1, 2, 4, 8}, {16, 32, 64, 1000}};
  for (const GroupRule rule : both_rules) {
    const ScheduleShape plain{one_f_one_b, 2, 1, 1};
    EXPECT_EQ(simulate(plain, make_schedule(plain), costs, rule).step_time, 7 + 112 + 2 * 8);
    const ScheduleShape split{zero_bubble, 2, 1, 1};
    EXPECT_EQ(simulate(split, make_schedule(split), costs, rule).step_time, 1 + 8 + 112);
  }
}

TEST(Simulator, ShowsMessagesHiddenBehindComputing) {
  for (const GroupRule rule : both_rules) {
    // Only the messages of filling and draining add time.
    EXPECT_EQ(simulate_evenly({gpipe, 4, 1, 50}, {1, 1, 1, 0.25}, rule).step_time,
              3 * 53 + 6 * 0.25);
    // A slow last stage never waits for an activation.
    const ScheduleShape shape{one_f_one_b, 2, 1, 50};
    EXPECT_EQ(simulate(shape, make_schedule(shape), {{1, 1, 1, 0.25}, {2, 2, 2}}, rule).step_time,
              6 * 50 + 3 + 2 * 0.25);
  }
}

Action pass(Step kind, int stage, int micro_batch) { return {kind, stage, micro_batch}; }
Action post(int group, std::vector<Transfer> transfers) {
  return {Step::post, 0, 0, group, std::move(transfers)};
}
Action wait(int group) { return {Step::wait, 0, 0, group}; }

// Two ranks and one micro-batch, with the first rank's posts and waits left open.
Schedule two_ranks(std::vector<Action> first) {
  first.push_back(pass(Step::backward, 0, 0));
  return {first,
          {post(0, {{receive_activation, 1, 0, 0}}), wait(0), pass(Step::forward, 1, 0),
           pass(Step::backward, 1, 0), post(1, {{send_gradient, 1, 0, 0}}), wait(1)}};
}

TEST(Checker, NamesEachFault) {
  const ScheduleShape shape{one_f_one_b, 2, 1, 1};
  const Action forward = pass(Step::forward, 0, 0);
  const Transfer send{send_activation, 0, 0, 1};
  const Transfer receive{receive_gradient, 0, 0, 1};
  EXPECT_EQ(fault_in(shape, two_ranks({forward, post(0, {send, receive}), wait(0)})), "");
  const std::vector<std::pair<std::vector<Action>, const char*>> cases = {
      {{forward, forward}, "rank 0, action 1: the pass is repeated"},
      {{pass(Step::forward, 1, 0)}, "not this rank's"},
      {{pass(Step::forward, 0, 1)}, "no such micro-batch"},
      {{}, "backward comes before forward"},
      {{forward, pass(Step::backward_weights, 0, 0)}, "weight gradients come before"},
      {{post(0, {send})}, "sent before it is made"},
      {{forward, post(0, {send, receive})}, "the gradient has not arrived"},
      {{forward, post(1, {send})}, "not numbered in order"},
      {{forward, post(0, {{send_activation, 0, 0, 0}})}, "not the neighbouring"},
      {{forward, post(0, {receive, receive})}, "received twice"},
      {{forward, post(0, {send}), wait(0), wait(0)}, "waited for twice"},
      {{forward, post(0, {send}), post(1, {receive}), wait(1)}, "never waited for"},
      {{forward, post(0, {send, send, receive}), wait(0)}, "message 1 from rank 0 to rank 1"},
      {{forward, post(0, {receive}), wait(0), post(1, {send}), wait(1)}, "deadlock: rank 0"},
  };
  for (const auto& [actions, fault] : cases) {
    EXPECT_THAT(fault_in(shape, two_ranks(actions)), HasSubstr(fault));
  }
  EXPECT_THAT(fault_in({gpipe, 1, 1, 1}, {{forward}}), HasSubstr("passes missing"));
}

TEST(Checker, CatchesADeadlockThatOnlyGroupsInOrderHave) {
  const ScheduleShape shape{one_f_one_b, 2, 1, 1};
  const Schedule schedule =
      two_ranks({post(0, {{receive_gradient, 0, 0, 1}}), pass(Step::forward, 0, 0),
                 post(1, {{send_activation, 0, 0, 1}}), wait(0), wait(1)});
  EXPECT_EQ(simulate(shape, schedule, {{1, 1, 1}, {1, 1, 1}}, GroupRule::concurrent).step_time, 6);
  EXPECT_THAT(fault_in(shape, schedule), HasSubstr("deadlock"));
}

TEST(Checker, CatchesAnActivationTakenForAGradientFromTheSamePeer) {
  const ScheduleShape shape{interleaved, 2, 2, 4};
  Schedule schedule = make_schedule(shape);
  std::vector<Action>& actions = schedule[1];
  const auto receives = [](Transfer::Kind kind) {
    return [kind](const Action& action) {
      return action.kind == Step::post && action.transfers[0].kind == kind;
    };
  };
  // Post the first gradient's receive in the group of the first activation's, ahead of the others.
  const auto gradient = std::ranges::find_if(actions, receives(receive_gradient));
  const auto activation = std::ranges::find_if(actions, receives(receive_activation));
  activation->transfers.push_back(gradient->transfers[0]);
  gradient->transfers[0] = {send_activation, 1, 0, 0};
  EXPECT_THAT(fault_in(shape, schedule), HasSubstr("message 1 from rank 0 to rank 1"));
}

TEST(Checker, CatchesAnyActionLeftOutOrDoubled) {
  for (const ScheduleShape& shape : small_shapes(3, 3)) {
    const Schedule sound = make_schedule(shape);
    const int rank = shape.ranks / 2;
    for (int place = 0; place < std::ssize(sound[rank]); ++place) {
      Schedule shorter = sound;
      shorter[rank].erase(shorter[rank].begin() + place);
      ASSERT_NE(fault_in(shape, shorter), "") << describe(shape) << ", action " << place;
      Schedule longer = sound;
      longer[rank].insert(longer[rank].begin() + place, sound[rank][place]);
      ASSERT_NE(fault_in(shape, longer), "") << describe(shape) << ", action " << place;
    }
  }
}

std::vector<int64_t> stage_sizes(int layers, int stages, double head_cost) {
  std::vector<int64_t> sizes;
  int64_t end = 0;
  for (const Range blocks : partition_layers(layers, stages, head_cost)) {
    EXPECT_EQ(blocks.begin, end);
    end = blocks.end;
    sizes.push_back(blocks.size());
  }
  EXPECT_EQ(end, layers);
  return sizes;
}

// The lightest heaviest stage of all partitions, by trying them.
double least_load(int layers, int stages, double head_cost) {
  if (stages == 1) return layers + head_cost;
  double least = layers + head_cost;
  for (int first = 1; first <= layers - (stages - 1); ++first) {
    least =
        std::min(least, std::max<double>(first, least_load(layers - first, stages - 1, head_cost)));
  }
  return least;
}

TEST(Partition, GivesSpareBlocksToLaterStages) {
  using ::testing::ElementsAre;
  EXPECT_THAT(stage_sizes(5, 2, 0), ElementsAre(2, 3));
  EXPECT_THAT(stage_sizes(5, 2, 0.1), ElementsAre(3, 2));
  EXPECT_THAT(stage_sizes(10, 4, 0), ElementsAre(2, 2, 3, 3));
  EXPECT_THAT(stage_sizes(12, 4, 4.5), ElementsAre(3, 4, 4, 1));
  EXPECT_EQ(stage_sizes(105, 35, 0.2), std::vector<int64_t>(35, 3));
}

TEST(Partition, IsAsGoodAsTheBestOfAll) {
  for (int layers = 1; layers <= 13; ++layers) {
    for (int stages = 1; stages <= layers; ++stages) {
      for (const double head_cost : {0.0, 0.3, 1.0, 2.5, 20.0}) {
        const auto sizes = stage_sizes(layers, stages, head_cost);
        ASSERT_EQ(sizes.size(), stages);
        ASSERT_GE(std::ranges::min(sizes), 1);
        ASSERT_EQ(std::max<double>(std::ranges::max(sizes), sizes.back() + head_cost),
                  least_load(layers, stages, head_cost));
      }
    }
  }
}

}  // namespace
}  // namespace triax::testing
