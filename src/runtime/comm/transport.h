// What the implementations of Group share. Code that only uses a group does not need it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "runtime/comm/group.h"

namespace triax::runtime {

// What a rank throws when the job stops because of another rank's error.
class Stopped : public Error {
 public:
  Stopped() : Error("another rank has failed") {}
};

const char* name_of(Collective::Kind kind);

// These throw unless the call keeps the contract of group.h.
void check_call(const Collective& collective, const Group& group);
void check_call(const std::vector<Message>& messages, const Group& group);

// A hash of the kind, the types and the sizes: equal on ranks that agree about a collective.
uint64_t signature_of(const Collective& collective);

// The errors for calls that do not match. Ranks are those of the world.
std::string different_collectives(const std::string& group, int rank, int other_rank);
std::string different_message(const std::string& group, int sender, const Tensor& sent,
                              int receiver, const Tensor& expected);

// Collective. The ranks of `parent` that chose `color`, ordered by key and then by rank.
std::vector<int> ranks_of_split(Group& parent, int color, int key);

// An event that calls `abandon`, which must not throw, if it is destroyed before its wait.
Event make_event(std::function<void()> wait, std::function<void()> abandon);

// A rank's record of its last operation. Ranks are those of the world.
struct Activity {
  std::string operation;     // "an all-reduce of the data group"; empty before the first
  std::vector<int> awaited;  // whom it waits for now; empty when it is not waiting
  bool answered = true;      // false if the record could not be fetched
};

// The error for `rank`, whose wait has lasted `seconds`. It follows the waits from rank to rank and
// names those at the end, which wait for nobody.
std::string describe_stall(int rank, double seconds, const std::vector<Activity>& activities);

}  // namespace triax::runtime
