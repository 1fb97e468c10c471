// The communicators, shared memory and links of one process.
#pragma once

#include <mpi.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runtime/transports/mpi/link.h"

namespace triax::runtime::mpi {

// One rank's connections within one group.
struct Connections {
  std::string name;
  std::vector<int> members;  // world ranks
  int rank;
  MPI_Comm communicator = MPI_COMM_NULL;
  // By rank, and null for the rank itself. Collectives and messages do not hold each other up.
  std::vector<std::unique_ptr<Link>> collective_links;
  std::vector<std::unique_ptr<Link>> message_links;

  int size() const { return static_cast<int>(members.size()); }
};

// Freeing a communicator is collective, which a destructor that runs on one failed rank cannot be.
// So everything lasts until `close`. All methods but the accessors are collective and block in MPI.
class Fabric {
 public:
  // `ranks_per_node` cuts each machine into nodes of at most that many ranks.
  explicit Fabric(int64_t ranks_per_node);

  Connections& world() { return groups_[0]; }
  const std::string& node() const { return node_name_; }
  EventCount& wakeup() const { return *wakeups_[world_rank_]; }

  // `ranks` are those of `parent` that form this rank's new group, in order.
  Connections& split(const Connections& parent, const std::vector<int>& ranks, std::string name);

  void close();

 private:
  MPI_Comm split_communicator(MPI_Comm parent, int color, int key);
  void find_node(int64_t ranks_per_node);
  void connect(Connections& group);

  int world_rank_ = 0;
  int node_id_ = 0;  // the node's first world rank
  std::string node_name_;
  // By world rank; null for those that share no memory with this one.
  std::vector<EventCount*> wakeups_;
  std::unique_ptr<EventCount> unshared_wakeup_;
  std::vector<std::shared_ptr<std::byte>> segments_;
  std::deque<Connections> groups_;
  std::vector<MPI_Comm> communicators_;
};

}  // namespace triax::runtime::mpi
