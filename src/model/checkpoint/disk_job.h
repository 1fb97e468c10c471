// Disk work that all ranks do at once. It runs on a thread of its own while the ranks' threads
// exchange its status, so it may outlast the transport's deadline as long as it makes progress.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::model {

// Work calls this after each bit of progress. It throws once the work is no longer wanted.
using Heartbeat = std::function<void()>;

// How long ranks wait for work that makes no progress, unless they are told otherwise.
constexpr double default_stall_seconds = 600;

class DiskJob {
 public:
  // Must not communicate. A job that stalls is left running, so work should own what it uses.
  using Work = std::function<std::string(const Heartbeat&)>;
  using Results = std::vector<std::string>;  // by rank

  // Every rank of `world` starts a job; starting does not communicate.
  DiskJob(runtime::Group& world, double stall_seconds, Work work);
  ~DiskJob();  // stops the work at its next heartbeat

  // Collective, and never waits for the work: the results, if all ranks are done. A failure stops
  // the work on all ranks, which then throw the error of the first rank that failed.
  std::optional<Results> poll();

  // Collective: polls until all ranks are done, or one has made no progress for `stall_seconds`.
  Results wait();

  // Whether all ranks know that the work has ended everywhere, well or badly.
  bool ended() const { return ended_; }

 private:
  struct Shared;

  runtime::Group& world_;
  double stall_seconds_;
  double idle_seconds_ = 0;
  bool ended_ = false;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace triax::model
