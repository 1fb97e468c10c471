#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "model/schedule/schedule.h"
#include "model/schedule/simulator.h"

namespace triax::model {
namespace {

// A message as both its ends see it.
struct Envelope {
  int from_stage;
  int to_stage;
  int micro_batch;

  bool operator==(const Envelope&) const = default;
};

struct Traffic {
  std::vector<Envelope> sent;
  std::vector<Envelope> expected;
};

using TrafficByLink = std::map<std::pair<int, int>, Traffic>;  // by sender and receiver

// Checks one rank's actions in isolation, and records its messages.
class ListChecker {
 public:
  ListChecker(const ScheduleShape& shape, int rank, TrafficByLink& traffic)
      : shape_(shape), rank_(rank), traffic_(traffic), chunks_(shape.chunks) {
    for (Chunk& chunk : chunks_) {
      chunk.activations.resize(shape.micro_batches);
      chunk.gradients.resize(shape.micro_batches);
    }
  }

  void check(const std::vector<Action>& actions) {
    for (const Action& action : actions) {
      if (action.kind == Action::Kind::post) {
        post(action);
      } else if (action.kind == Action::Kind::wait) {
        wait(action.group);
      } else {
        compute(action);
      }
      ++place_;
    }
    const int backwards = shape_.kind == ScheduleKind::forward_only ? 0 : shape_.micro_batches;
    for (const Chunk& chunk : chunks_) {
      require(chunk.forwards == shape_.micro_batches && chunk.inputs == backwards &&
                  chunk.weights == backwards,
              "the list ends with passes missing or to spare");
    }
    require(std::ranges::all_of(open_groups_, [](const Action* open) { return open == nullptr; }),
            "a group is never waited for");
  }

 private:
  enum class Input : uint8_t { absent, posted, arrived };

  struct Chunk {
    int forwards = 0;  // passes done of each kind
    int inputs = 0;
    int weights = 0;
    std::vector<Input> activations;  // for each micro-batch
    std::vector<Input> gradients;
  };

  void require(bool holds, const char* fault) const {
    if (!holds) throw Error("rank {}, action {}: {}", rank_, place_, fault);
  }

  Chunk& chunk_of(int stage, int micro_batch) {
    require(stage >= 0 && stage < shape_.stages() && shape_.rank_of(stage) == rank_,
            "the stage is not this rank's");
    require(micro_batch >= 0 && micro_batch < shape_.micro_batches, "no such micro-batch");
    return chunks_[stage / shape_.ranks];
  }

  Input& input_of(const Transfer& receive) {
    Chunk& chunk = chunk_of(receive.stage, receive.micro_batch);
    const bool activation = receive.kind == Transfer::Kind::receive_activation;
    return (activation ? chunk.activations : chunk.gradients)[receive.micro_batch];
  }

  void compute(const Action& action) {
    const int micro_batch = action.micro_batch;
    Chunk& chunk = chunk_of(action.stage, micro_batch);
    const auto count = [&](int& done) {
      require(micro_batch == done++, "the pass is repeated or out of micro-batch order");
    };
    if (action.kind == Action::Kind::forward) {
      count(chunk.forwards);
      require(action.stage == 0 || chunk.activations[micro_batch] == Input::arrived,
              "the activation has not arrived");
      return;
    }
    if (action.kind != Action::Kind::backward_weights) {
      count(chunk.inputs);
      require(micro_batch < chunk.forwards, "backward comes before forward");
      require(action.stage + 1 == shape_.stages() || chunk.gradients[micro_batch] == Input::arrived,
              "the gradient has not arrived");
    }
    if (action.kind != Action::Kind::backward_input) {
      count(chunk.weights);
      require(micro_batch < chunk.inputs, "weight gradients come before input gradients");
    }
  }

  void post(const Action& action) {
    require(action.group == std::ssize(open_groups_), "groups are not numbered in order");
    require(!action.transfers.empty(), "the group is empty");
    open_groups_.push_back(&action);
    for (const Transfer& transfer : action.transfers) post(transfer);
  }

  void post(const Transfer& transfer) {
    const Chunk& chunk = chunk_of(transfer.stage, transfer.micro_batch);
    const int other = transfer.other_stage();
    require(other >= 0 && other < shape_.stages() && transfer.peer == shape_.rank_of(other) &&
                transfer.peer != rank_,
            "the peer is not the neighbouring stage's rank");
    if (transfer.sends()) {
      const int made = other > transfer.stage ? chunk.forwards : chunk.inputs;
      require(transfer.micro_batch < made, "the message is sent before it is made");
      traffic_[{rank_, transfer.peer}].sent.push_back(
          {transfer.stage, other, transfer.micro_batch});
    } else {
      require(std::exchange(input_of(transfer), Input::posted) == Input::absent,
              "the message is received twice");
      traffic_[{transfer.peer, rank_}].expected.push_back(
          {other, transfer.stage, transfer.micro_batch});
    }
  }

  void wait(int group) {
    require(group >= 0 && group < std::ssize(open_groups_) && open_groups_[group] != nullptr,
            "the group is not posted, or is waited for twice");
    for (const Transfer& transfer : std::exchange(open_groups_[group], nullptr)->transfers) {
      if (!transfer.sends()) input_of(transfer) = Input::arrived;
    }
  }

  const ScheduleShape& shape_;
  int rank_;
  TrafficByLink& traffic_;
  std::vector<Chunk> chunks_;
  std::vector<const Action*> open_groups_;  // each group's post, until its wait
  size_t place_ = 0;
};

}  // namespace

void check_schedule(const ScheduleShape& shape, const Schedule& schedule) {
  if (std::ssize(schedule) != shape.ranks) {
    throw Error("there are {} lists for {} ranks", schedule.size(), shape.ranks);
  }
  TrafficByLink traffic;
  for (int rank = 0; rank < shape.ranks; ++rank) {
    ListChecker(shape, rank, traffic).check(schedule[rank]);
  }
  for (const auto& [link, messages] : traffic) {
    if (messages.sent == messages.expected) continue;
    const auto differs = std::ranges::mismatch(messages.sent, messages.expected).in1;
    throw Error("message {} from rank {} to rank {} is not the same at both ends",
                differs - messages.sent.begin(), link.first, link.second);
  }
  // Deadlock does not depend on the costs, and in_order is the stricter of the two rules.
  simulate(shape, schedule, std::vector<StageCost>(shape.stages()), GroupRule::in_order);
}

}  // namespace triax::model
