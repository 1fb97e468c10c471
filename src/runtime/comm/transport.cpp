#include "runtime/comm/transport.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"
#include "base/random.h"
#include "runtime/comm/host.h"

namespace triax::runtime {
namespace {

constexpr size_t most_ranks_listed = 8;

// `rank`, whom it waits for, whom they wait for, and so on.
std::vector<int> follow_waits(int rank, const std::vector<Activity>& activities) {
  std::vector<int> reached{rank};
  std::vector<bool> seen(activities.size());
  seen[rank] = true;
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const int other : activities[reached[next]].awaited) {
      if (!seen[other]) reached.push_back(other);
      seen[other] = true;
    }
  }
  return reached;
}

std::string list_at_most(std::vector<std::string> items) {
  if (items.size() > most_ranks_listed) {
    const size_t others = items.size() - most_ranks_listed;
    items.resize(most_ranks_listed);
    items.push_back(fmt::format("{} more", others));
  }
  return format_list(items, "and");
}

std::string describe_idle(int rank, const Activity& activity) {
  if (!activity.answered) return fmt::format("rank {} does not answer", rank);
  if (activity.operation.empty()) return fmt::format("rank {} has not communicated yet", rank);
  return fmt::format("rank {} has not communicated since {}", rank, activity.operation);
}

}  // namespace

const char* name_of(Collective::Kind kind) {
  if (kind == Collective::Kind::all_reduce) return "an all-reduce";
  return kind == Collective::Kind::all_gather ? "an all-gather" : "a reduce-scatter";
}

void check_call(const Collective& collective, const Group& group) {
  ensure(collective.totals.empty() || (collective.kind == Collective::Kind::reduce_scatter &&
                                       collective.totals.size() == collective.tensors.size()),
         "only a reduce-scatter has totals, and then one for each tensor");
  for (const Tensor& tensor : collective.tensors) {
    ensure(tensor.is_dense(), "a collective's tensors are dense");
    ensure(tensor.dtype != DType::int32, "a collective's tensors are fp32 or bf16");
    ensure(collective.kind == Collective::Kind::all_reduce || tensor.size() % group.size() == 0,
           "a scattered or gathered tensor divides among the ranks");
  }
}

void check_call(const std::vector<Message>& messages, const Group& group) {
  for (const Message& message : messages) {
    ensure(message.tensor.is_dense(), "a message's tensor is dense");
    ensure(message.peer >= 0 && message.peer < group.size() && message.peer != group.rank(),
           "a message's peer is another rank of the group");
  }
}

uint64_t signature_of(const Collective& collective) {
  uint64_t hash = random_bits(0, static_cast<uint64_t>(collective.kind));
  for (const Tensor& tensor : collective.tensors) {
    hash = random_bits(random_bits(hash, static_cast<uint64_t>(tensor.dtype)), tensor.size());
  }
  return hash;
}

std::string different_collectives(const std::string& group, int rank, int other_rank) {
  return fmt::format(
      "internal error, ranks {} and {} disagree on the kind, types or sizes of a collective of the "
      "{} group",
      std::min(rank, other_rank), std::max(rank, other_rank), group);
}

std::string different_message(const std::string& group, int sender, const Tensor& sent,
                              int receiver, const Tensor& expected) {
  return fmt::format(
      "internal error, rank {} sent {} {} values in the {} group where rank {} expected {} {} "
      "values",
      sender, sent.size(), name_of(sent.dtype), group, receiver, expected.size(),
      name_of(expected.dtype));
}

std::vector<int> ranks_of_split(Group& parent, int color, int key) {
  const std::vector<double> choices =
      concatenate_over(parent, {static_cast<double>(color), static_cast<double>(key)});
  std::vector<int> ranks;
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[2 * rank] == color) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[2 * rank + 1]; });
  return ranks;
}

Event make_event(std::function<void()> wait, std::function<void()> abandon) {
  struct Guard {
    std::function<void()> abandon;
    ~Guard() {
      if (abandon) abandon();
    }
  };
  auto guard = std::make_shared<Guard>();
  guard->abandon = std::move(abandon);
  return Event([guard = std::move(guard), wait = std::move(wait)] {
    wait();
    guard->abandon = nullptr;
  });
}

std::string describe_stall(int rank, double seconds, const std::vector<Activity>& activities) {
  std::vector<int> reached = follow_waits(rank, activities);
  std::ranges::sort(reached);
  std::vector<std::string> idle;
  std::vector<std::string> waiting;
  for (const int other : reached) {
    const Activity& activity = activities[other];
    if (activity.awaited.empty()) {
      idle.push_back(describe_idle(other, activity));
    } else {
      waiting.push_back(fmt::format("rank {} in {}", other, activity.operation));
    }
  }
  return fmt::format(
      "{}; rank {} gave up after {:g} s in {}",
      idle.empty() ? "ranks wait for each other: " + list_at_most(waiting) : list_at_most(idle),
      rank, seconds, activities[rank].operation);
}

}  // namespace triax::runtime
