// A pipeline schedule as data: for each pipeline rank, the list of actions that make one step.
//
// The model is cut into ranks × chunks stages, and stage s is chunk s / ranks of rank s % ranks.
#pragma once

#include <vector>

#include "base/arithmetic.h"

namespace triax::model {

enum class ScheduleKind {
  gpipe,
  one_f_one_b,
  interleaved,
  zero_bubble,   // ZB-H1
  forward_only,  // for validation and scoring
};

struct ScheduleShape {
  ScheduleKind kind = ScheduleKind::one_f_one_b;
  int ranks = 1;
  int chunks = 1;  // above 1 for interleaved and forward_only, and only with several ranks
  int micro_batches = 1;

  int stages() const { return ranks * chunks; }
  int rank_of(int stage) const { return stage % ranks; }
};

// One message between neighbouring stages. `stage` is this rank's end of it.
struct Transfer {
  enum class Kind { send_activation, receive_activation, send_gradient, receive_gradient };
  Kind kind;
  int stage;
  int micro_batch;
  int peer;  // a pipeline rank

  bool sends() const { return kind == Kind::send_activation || kind == Kind::send_gradient; }
  int other_stage() const {
    return kind == Kind::send_activation || kind == Kind::receive_gradient ? stage + 1 : stage - 1;
  }
};

struct Action {
  enum class Kind {
    forward,
    backward,          // the next two at once, layer by layer
    backward_input,    // gives the gradient that the stage before needs
    backward_weights,  // adds to the parameters' gradients
    post,              // starts `transfers` as one group
    wait,              // for the group that has this action's `group`
  };
  Kind kind;
  int stage = 0;
  int micro_batch = 0;
  int group = 0;  // a rank's posts are numbered from 0, and each is waited for once
  std::vector<Transfer> transfers;
};

// Each stage runs its micro-batches in rising order in every kind of pass, so gradients add up in
// one order under all schedules. Sends may be unbuffered, and a rank's groups may run one after
// another. At most two sends are outstanding, and a pass never waits for the latest. At most two
// receives are posted and not yet used; with several chunks it can be a round of micro-batches
// more.
std::vector<Action> make_actions(const ScheduleShape& shape, int rank);

// Every rank's actions. This is much quicker than making each rank's on its own.
using Schedule = std::vector<std::vector<Action>>;
Schedule make_schedule(const ScheduleShape& shape);

// Which transformer blocks each pipeline stage holds.
// Each stage gets at least one block, and the heaviest stage is as light as it can be, given that
// the last also has the output layer, which costs `head_cost` blocks. The stages before the last
// differ by at most one block. Spare blocks go to later stages, which hold fewer activations.
std::vector<Range> partition_layers(int layers, int stages, double head_cost);

// Verifies a schedule from its action lists alone, independently of the code that made them.
// Throws an Error that names the rank and the action, unless all of this holds:
// - every pass runs once, on its stage's rank, after its input has arrived;
// - each stage runs its micro-batches in rising order;
// - a message is sent after it is made, and is the next that its receiver expects from that rank;
// - groups are numbered in order, and each is waited for once;
// - nothing deadlocks, even if sends are unbuffered and a rank's groups run one after another.
void check_schedule(const ScheduleShape& shape, const Schedule& schedule);

}  // namespace triax::model
