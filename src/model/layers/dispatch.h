// How the picks of one layer travel to the ranks of their experts, and back.
//
// A rank sorts its picks by expert. An expert's rank lines up what it is sent by expert and then by
// sender, and works through that in rounds of at most its capacity. So its memory does not depend
// on what the router does, and no token is dropped.
#pragma once

#include <cstdint>
#include <vector>

#include "model/layers/context.h"

namespace triax::model {

class Dispatch {
 public:
  enum class Direction { to_experts, from_experts };

  Dispatch() = default;
  // Collective over expert ranks. `counts` has this rank's picks of each expert.
  Dispatch(const Context& context, const std::vector<int64_t>& counts, int64_t capacity);

  int64_t rounds() const { return rounds_; }  // at least 1, and the same on all ranks

  // The first row of each of this rank's experts in a round, and then the end.
  std::vector<int64_t> starts(int64_t round) const;

  // Collective. `sorted` has a row for each of this rank's picks, and `lined_up` has its capacity.
  void move(Direction direction, int64_t round, const Tensor& sorted, const Tensor& lined_up) const;

 private:
  // The picks that one rank has of one expert.
  struct Run {
    int sender;
    int receiver;
    int64_t sorted;  // its first row at the sender
    Range lined_up;  // at the receiver, over all rounds
  };

  Range rows_in(int64_t round, int rank) const {
    return {round * capacities_[rank], (round + 1) * capacities_[rank]};
  }

  const Context* context_ = nullptr;
  std::vector<int64_t> capacities_;  // by rank
  std::vector<Run> runs_;            // that this rank sends or receives, by expert and sender
  std::vector<int64_t> starts_;      // of this rank's experts, over all rounds
  int64_t rounds_ = 1;
};

}  // namespace triax::model
