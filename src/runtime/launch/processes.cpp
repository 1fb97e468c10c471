#include "runtime/launch/processes.h"

#include <algorithm>
#include <exception>

#include "runtime/comm/host.h"

namespace triax::runtime {
namespace {

bool all_come_with(Group& world, const std::string& purpose) {
  return std::ranges::count(world.gather_bytes(purpose), purpose) == world.size();
}

}  // namespace

void Processes::prepare(Group& world, const std::function<void(const Processes&)>& work) {
  std::exception_ptr error;
  try {
    work(Processes(world));
  } catch (...) {
    error = std::current_exception();
  }
  while (!all_come_with(world, "")) {  // each round declines one meeting
  }
  together(world, [&] {
    if (error) std::rethrow_exception(error);
  });
}

std::optional<int> Processes::count() const {
  return world_ != nullptr ? std::optional(world_->size()) : std::nullopt;
}

Group* Processes::meet(const std::string& purpose) const {
  return count() > 1 && all_come_with(*world_, purpose) ? world_ : nullptr;
}

}  // namespace triax::runtime
