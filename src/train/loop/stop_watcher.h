// Requests to stop a run early, on which all ranks must agree.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/progress.h"
#include "runtime/comm/group.h"

namespace triax::train {

class StopWatcher {
 public:
  // `signal` is 0 until a handler stores a signal's number. The limit counts on `job_clock`.
  StopWatcher(const Path& output, std::optional<double> time_limit, const Stopwatch& job_clock,
              const std::atomic<int>& signal);

  // Collective, after each step: the reason to stop, if any rank has one.
  std::optional<std::string> check(runtime::Group& world);

  // Removes the STOP file once it has been obeyed, so that the next job goes on.
  void acknowledge() const;

 private:
  std::string own_reason(bool watches_folder);

  Path stop_file_;
  std::optional<double> time_limit_;
  const Stopwatch& job_clock_;
  const std::atomic<int>& signal_;
  Stopwatch since_check_;
};

}  // namespace triax::train
