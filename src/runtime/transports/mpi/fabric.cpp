#include "runtime/transports/mpi/fabric.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <new>
#include <numeric>

#include "base/arithmetic.h"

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
  for (MPI_Win& window : windows_) MPI_Win_free(&window);
  for (MPI_Comm& communicator : communicators_) MPI_Comm_free(&communicator);
}

MPI_Comm Fabric::split_communicator(MPI_Comm parent, int color, int key) {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_split(parent, color, key, &communicator);
  if (communicator != MPI_COMM_NULL) communicators_.push_back(communicator);
  return communicator;
}

std::vector<std::byte*> Fabric::share_memory(MPI_Comm node, int64_t bytes) {
  void* base = nullptr;
  MPI_Win_allocate_shared(bytes + cache_line_bytes, 1, MPI_INFO_NULL, node,
                          static_cast<void*>(&base), &windows_.emplace_back());
  std::vector<std::byte*> areas;
  for (int rank = 0; rank < size_of_communicator(node); ++rank) {
    MPI_Aint length = 0;
    int unit = 0;
    MPI_Win_shared_query(windows_.back(), rank, &length, &unit, static_cast<void*>(&base));
    // Mappings begin on a page, so every process aligns an area to the same byte.
    auto space = static_cast<size_t>(length);
    areas.push_back(static_cast<std::byte*>(std::align(cache_line_bytes, bytes, base, space)));
  }
  return areas;
}

void Fabric::find_node(int64_t ranks_per_node) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, world_rank_, MPI_INFO_NULL, &machine);
  communicators_.push_back(machine);
  int local_rank = 0;
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm node =
      split_communicator(machine, static_cast<int>(local_rank / ranks_per_node), local_rank);

  const std::vector<std::byte*> areas = share_memory(node, sizeof(EventCount));
  new (areas[local_rank % ranks_per_node]) EventCount;
  std::vector<int> neighbours(areas.size());
  MPI_Allgather(&world_rank_, 1, MPI_INT, neighbours.data(), 1, MPI_INT, node);
  for (size_t i = 0; i < areas.size(); ++i) {
    wakeups_[neighbours[i]] = reinterpret_cast<EventCount*>(areas[i]);
  }

  node_id_ = neighbours[0];
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  node_name_ = fmt::format("{}/{}", host.data(), node_id_);
}

void Fabric::connect(Connections& group) {
  if (group.size() == 1) return;
  std::vector<int> neighbours;  // the group's ranks on this node
  for (int rank = 0; rank < group.size(); ++rank) {
    if (wakeups_[group.members[rank]] != nullptr) neighbours.push_back(rank);
  }
  const int64_t others = std::ssize(neighbours) - 1;
  const int64_t slot_bytes = choose_slot_bytes(group.size(), others + 1 < group.size());
  const int64_t ring_bytes = Ring::bytes(slot_bytes);

  // A rank's area holds its incoming rings: one for each tag and each other neighbour.
  MPI_Comm node = split_communicator(group.communicator, node_id_, group.rank);
  const std::vector<std::byte*> areas = share_memory(node, 2 * others * ring_bytes);
  const auto ring = [&](int sender, int receiver, int tag) {
    const int64_t from = std::ranges::find(neighbours, sender) - neighbours.begin();
    const int64_t to = std::ranges::find(neighbours, receiver) - neighbours.begin();
    const int64_t index = tag * others + (from < to ? from : from - 1);
    return reinterpret_cast<Ring*>(areas[to] + index * ring_bytes);
  };
  const auto link = [&](int rank, int tag) -> std::unique_ptr<Link> {
    const int peer = group.members[rank];
    if (rank == group.rank) return nullptr;
    if (wakeups_[peer] == nullptr) {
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
