#include "runtime/comm/memory_budget.h"

#include <algorithm>
#include <map>

#include "base/machine.h"
#include "runtime/comm/host.h"

namespace triax::runtime {

Pools pools_of(const Device& device, const Group& world) {
  const MemoryPool host{world.node(), world.node(), available_memory()};
  std::optional<MemoryPool> own = device.own_memory();
  if (own && host.name != "local") own->name += " of " + host.name;
  return {own.value_or(host), host};
}

MemoryBudget tightest_budget(Group& world, const MemoryPool& own, int64_t bytes) {
  const std::vector<double> reports =
      concatenate_over(world, {static_cast<double>(bytes), static_cast<double>(own.free)});
  const std::vector<std::string> labels = world.gather_bytes(own.id + '\n' + own.name);
  const auto number = [&](size_t i) { return static_cast<int64_t>(std::min(reports[i], 1e18)); };
  std::map<std::string, MemoryBudget> budgets;
  for (size_t rank = 0; rank < labels.size(); ++rank) {
    const size_t cut = labels[rank].find('\n');
    MemoryBudget& budget = budgets[labels[rank].substr(0, cut)];
    budget = {labels[rank].substr(cut + 1), budget.need + number(2 * rank), number(2 * rank + 1)};
  }
  const auto left = [](const auto& entry) { return entry.second.free - entry.second.need; };
  return std::ranges::min_element(budgets, {}, left)->second;
}

}  // namespace triax::runtime
