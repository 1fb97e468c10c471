#include "runtime/comm/stall.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"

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
