// The processes of a job, as each sees them while it prepares.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/comm/group.h"

namespace triax::runtime {

// A process may fail at any point of its preparation, so it cannot count on the others to join a
// collective. It meets them first.
class Processes {
 public:
  Processes() = default;  // no launcher started this one

  // Collective. As `together`, but `work` may communicate after a meeting.
  static void prepare(Group& world, const std::function<void(const Processes&)>& work);

  // Nothing unless a launcher started them.
  std::optional<int> count() const;

  // The group of all processes, if each comes with this `purpose`, which is not empty. Null if
  // one comes with another or has left its preparation, or if there are no others.
  Group* meet(const std::string& purpose) const;

 private:
  explicit Processes(Group& world) : world_(&world) {}

  Group* world_ = nullptr;
};

}  // namespace triax::runtime
