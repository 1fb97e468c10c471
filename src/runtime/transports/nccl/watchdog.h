// A thread that ends the process when NCCL reports an error or misses a deadline.
#pragma once

#include <nccl.h>

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/progress.h"
#include "runtime/backends/cuda/runtime.h"

namespace triax::runtime::nccl {

// A call to NCCL, from its start on the host to its end on the GPU.
struct Activity {
  std::string description;  // as in "waited for ..."
  // Both are null while the host is in the call.
  cuda::OwnedEvent due;  // its inputs are ready, and the group's earlier calls have ended
  cuda::OwnedEvent done;
};

class Watchdog {
 public:
  Watchdog(int world_rank, int gpu, double timeout_seconds);

  // Until the activity is done on the GPU or, if it has no events, until its other owners drop it.
  // The time that the GPU takes to get to it does not count.
  void watch(std::shared_ptr<const Activity> activity);

  void add(ncclComm_t communicator, std::string group);
  void remove(ncclComm_t communicator);

 private:
  struct Watched {
    std::shared_ptr<const Activity> activity;
    std::optional<Stopwatch> since_due;
  };

  void poll(const std::stop_token& stop);
  bool has_ended(Watched& watched) const;
  [[noreturn]] void end_process(const std::string& cause) const;

  int world_rank_;
  int gpu_;
  double timeout_seconds_;
  std::mutex mutex_;
  std::list<Watched> watched_;
  std::map<ncclComm_t, std::string> groups_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace triax::runtime::nccl
