// The state that the ranks of one group share: unfinished collectives, messages and byte gathers.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/comm/group.h"
#include "runtime/transports/threads/job.h"

namespace triax::runtime::threads {

// The messages of one call to exchange.
struct PendingExchange {
  int rank;
  std::vector<int> peers;  // world ranks, of those that are not delivered yet
};

// Methods that are not const need the job's lock. Ranks are those of the group.
class Channel {
 public:
  // `members` are world ranks.
  Channel(Job& job, std::vector<int> members, std::string name);

  Job& job() const { return job_; }
  int size() const { return static_cast<int>(members_.size()); }

  // Enters the rank's next collective and gives its number. Each rank reduces or copies one part of
  // the tensors, in `work_through` or, if `in_background`, in `serve`.
  int64_t arrive(Lock& lock, int rank, Collective collective, bool in_background, Stream& stream);
  void work_through(Lock& lock, int rank, int64_t number, Stream& stream);
  void await_collective(Lock& lock, int rank, int64_t number, Collective::Kind kind);
  bool is_complete(int64_t number) const { return number < completed_; }

  // The helper thread's loop: does the rank's parts of started collectives until the rank leaves.
  void serve(Lock& lock, int rank, Stream& stream);

  // Whichever of sender and receiver posts last makes the copy, so neither needs the other's wait.
  std::shared_ptr<PendingExchange> post(Lock& lock, int rank, const std::vector<Message>& messages,
                                        Stream& stream);
  void await_exchange(Lock& lock, const PendingExchange& pending);

  std::shared_ptr<const std::vector<std::string>> gather(Lock& lock, int rank, std::string bytes);

  // The channel of the group that this rank's next split forms. All of `ranks` get the same one.
  std::shared_ptr<Channel> child(int rank, const std::vector<int>& ranks, std::string name);

  // The rank's group is being destroyed. That stops the job if its tensors are still in use.
  void leave(Lock& lock, int rank);
  void abandon(Lock& lock, int rank) { job_.abandon(lock, members_[rank]); }

 private:
  enum class PartState { absent, foreground, background, under_way, done };

  struct PendingCollective {
    std::vector<Collective> calls;  // by rank
    std::vector<PartState> parts;   // by rank
    int first_rank;                 // to arrive
    uint64_t signature;
    int arrivals = 0;
  };

  struct PostedMessage {
    Message message;
    std::shared_ptr<PendingExchange> pending;
  };

  struct PerRankState {
    int64_t collectives = 0;  // entered
    int64_t splits = 0;
    int64_t undelivered = 0;
    bool is_gathering = false;
    bool has_left = false;
    std::condition_variable work_due;
  };

  bool is_due(int rank, PartState state) const;
  void wake_workers();
  void do_parts(Lock& lock, int first_rank, int count, Stream& stream);
  std::vector<int> awaited_ranks() const;
  void deliver(Lock& lock, const PostedMessage& sent, const PostedMessage& expected,
               Stream& stream);

  Job& job_;
  std::vector<int> members_;
  std::string name_;
  std::deque<PerRankState> states_;
  std::deque<PendingCollective> pending_;  // unfinished; only the first is worked on
  int64_t completed_ = 0;
  std::map<std::pair<int, int>, std::deque<PostedMessage>> unmatched_;  // by sender and receiver
  std::shared_ptr<std::vector<std::string>> gathering_;
  std::map<std::pair<int64_t, int>, std::weak_ptr<Channel>> children_;  // by split and first rank
};

}  // namespace triax::runtime::threads
