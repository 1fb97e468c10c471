#include "runtime/transports/mpi/fabric.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <new>
#include <numeric>

#include "base/arithmetic.h"
#include "runtime/transports/mpi/shared_memory.h"

namespace triax::runtime::mpi {
namespace {

constexpr int collective_tag = 0;
constexpr int message_tag = 1;

// Within a node a piece should stay in the cache. Between nodes, enough must be under way to hide
// the latency. A rank's slots for all peers share one budget, down to a floor.
int64_t choose_slot_bytes(int ranks, bool spans_nodes) {
  constexpr int64_t smallest = 16 << 10;
  const int64_t largest = spans_nodes ? 1 << 20 : 256 << 10;
  const int64_t share = 2 * largest / (ranks - 1);
  return round_up(std::clamp(share, smallest, largest), cache_line_bytes);
}

int size_of_communicator(MPI_Comm communicator) {
  int size = 0;
  MPI_Comm_size(communicator, &size);
  return size;
}

// Each rank's `own`, in rank order.
std::vector<int> gather_numbers(MPI_Comm communicator, int own) {
  std::vector<int> all(size_of_communicator(communicator));
  MPI_Allgather(&own, 1, MPI_INT, all.data(), 1, MPI_INT, communicator);
  return all;
}

}  // namespace

Fabric::Fabric(int64_t ranks_per_node) : wakeups_(size_of_communicator(MPI_COMM_WORLD)) {
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank_);
  find_node(ranks_per_node);
  Connections& all = groups_.emplace_back(Connections{.name = "world", .rank = world_rank_});
  all.members.resize(wakeups_.size());
  std::iota(all.members.begin(), all.members.end(), 0);
  all.communicator = split_communicator(MPI_COMM_WORLD, 0, world_rank_);
  connect(all);
}

Connections& Fabric::split(const Connections& parent, const std::vector<int>& ranks,
                           std::string name) {
  Connections& group = groups_.emplace_back(Connections{.name = std::move(name)});
  for (const int rank : ranks) group.members.push_back(parent.members[rank]);
  group.rank = static_cast<int>(std::ranges::find(ranks, parent.rank) - ranks.begin());
  if (parent.size() == 1) return group;
  const int color = ranks.size() == 1 ? MPI_UNDEFINED : ranks[0];
  group.communicator = split_communicator(parent.communicator, color, group.rank);
  connect(group);
  return group;
}

void Fabric::close() {
  groups_.clear();
  // Freeing is collective, and all ranks created these in the same order.
  for (MPI_Comm& communicator : communicators_) MPI_Comm_free(&communicator);
}

MPI_Comm Fabric::split_communicator(MPI_Comm parent, int color, int key) {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_split(parent, color, key, &communicator);
  if (communicator != MPI_COMM_NULL) communicators_.push_back(communicator);
  return communicator;
}

void Fabric::find_node(int64_t ranks_per_node) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, world_rank_, MPI_INFO_NULL, &machine);
  communicators_.push_back(machine);
  int local_rank = 0;
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm node =
      split_communicator(machine, static_cast<int>(local_rank / ranks_per_node), local_rank);

  const std::vector<int> neighbours = gather_numbers(node, world_rank_);
  if (const auto segment = share_memory(node, std::ssize(neighbours) * sizeof(EventCount))) {
    segments_.push_back(segment);
    auto* counts = reinterpret_cast<EventCount*>(segment.get());
    for (const int neighbour : neighbours) wakeups_[neighbour] = counts++;
    new (wakeups_[world_rank_]) EventCount;  // none is notified before `connect`'s barrier
  } else {
    unshared_wakeup_ = std::make_unique<EventCount>();
    wakeups_[world_rank_] = unshared_wakeup_.get();
  }

  node_id_ = neighbours[0];
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  node_name_ = fmt::format("{}/{}", host.data(), node_id_);
}

void Fabric::connect(Connections& group) {
  if (group.size() == 1) return;
  MPI_Comm node = split_communicator(group.communicator, node_id_, group.rank);
  const std::vector<int> neighbours = gather_numbers(node, group.rank);
  const int64_t others = std::ssize(neighbours) - 1;
  const int64_t slot_bytes = choose_slot_bytes(group.size(), others + 1 < group.size());
  const int64_t ring_bytes = Ring::bytes(slot_bytes);

  // A rank's area holds its incoming rings: one for each tag and each other neighbour.
  const int64_t area_bytes = 2 * others * ring_bytes;
  std::byte* areas = nullptr;  // without them, neighbours too get messages
  if (others > 0 && !unshared_wakeup_) {
    areas = segments_.emplace_back(share_memory(node, (others + 1) * area_bytes)).get();
  }
  const auto ring = [&](int sender, int receiver, int tag) {
    const int64_t from = std::ranges::find(neighbours, sender) - neighbours.begin();
    const int64_t to = std::ranges::find(neighbours, receiver) - neighbours.begin();
    const int64_t index = tag * others + (from < to ? from : from - 1);
    return reinterpret_cast<Ring*>(areas + to * area_bytes + index * ring_bytes);
  };
  const auto link = [&](int rank, int tag) -> std::unique_ptr<Link> {
    const int peer = group.members[rank];
    if (rank == group.rank) return nullptr;
    if (areas == nullptr || wakeups_[peer] == nullptr) {
      return make_message_link(peer, slot_bytes, group.communicator, rank, tag);
    }
    Ring* in = new (ring(rank, group.rank, tag)) Ring;
    return make_shared_link(peer, slot_bytes, *ring(group.rank, rank, tag), *in, *wakeups_[peer]);
  };
  for (int rank = 0; rank < group.size(); ++rank) {
    group.collective_links.push_back(link(rank, collective_tag));
    group.message_links.push_back(link(rank, message_tag));
  }
  MPI_Barrier(node);  // all rings are now initialised
}

}  // namespace triax::runtime::mpi
