#include "train/loop/stop_watcher.h"

#include <csignal>
#include <utility>

namespace triax::train {

StopWatcher::StopWatcher(const Path& output, std::optional<double> time_limit,
                         const Stopwatch& job_clock, const std::atomic<int>& signal)
    : stop_file_(output / "STOP"),
      time_limit_(time_limit),
      job_clock_(job_clock),
      signal_(signal) {}

std::optional<std::string> StopWatcher::check(runtime::Group& world) {
  for (std::string& reason : world.gather_bytes(own_reason(world.rank() == 0))) {
    if (!reason.empty()) return std::move(reason);
  }
  return std::nullopt;
}

void StopWatcher::acknowledge() const {
  std::error_code ignored;
  remove(stop_file_, ignored);
}

std::string StopWatcher::own_reason(bool watches_folder) {
  std::error_code ignored;
  if (watches_folder && exists(stop_file_, ignored)) return "STOP file";
  if (const int number = signal_) {
    if (number == SIGINT) return "SIGINT";
    if (number == SIGHUP) return "SIGHUP";
    return number == SIGTERM ? "SIGTERM" : "SIGUSR1";
  }
  // The next step will take about as long as the last, and must not cross the limit.
  const double step_seconds = std::exchange(since_check_, {}).seconds();
  return time_limit_ && job_clock_.seconds() + step_seconds >= *time_limit_ ? "time limit" : "";
}

}  // namespace triax::train
