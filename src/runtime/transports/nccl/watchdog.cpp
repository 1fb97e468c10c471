#include "runtime/transports/nccl/watchdog.h"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>

namespace triax::runtime::nccl {

Watchdog::Watchdog(int world_rank, int gpu, double timeout_seconds)
    : world_rank_(world_rank),
      gpu_(gpu),
      timeout_seconds_(timeout_seconds),
      thread_([this](const std::stop_token& stop) { poll(stop); }) {}

void Watchdog::watch(std::shared_ptr<const Activity> activity) {
  const std::lock_guard lock(mutex_);
  watched_.push_back({std::move(activity)});
}

void Watchdog::add(ncclComm_t communicator, std::string group) {
  const std::lock_guard lock(mutex_);
  groups_[communicator] = std::move(group);
}

void Watchdog::remove(ncclComm_t communicator) {
  const std::lock_guard lock(mutex_);
  groups_.erase(communicator);
}

void Watchdog::poll(const std::stop_token& stop) {
  cudaSetDevice(gpu_);
  std::unique_lock lock(mutex_);
  std::condition_variable_any timer;
  const auto must_stop = [&] { return stop.stop_requested(); };
  while (!timer.wait_for(lock, stop, std::chrono::milliseconds(100), must_stop)) {
    for (const auto& [communicator, group] : groups_) {
      ncclResult_t state = ncclSuccess;
      const ncclResult_t asked = ncclCommGetAsyncError(communicator, &state);
      if (asked != ncclSuccess) state = asked;
      if (state == ncclSuccess || state == ncclInProgress) continue;
      end_process(fmt::format("lost the {} group: {}", group, ncclGetErrorString(state)));
    }
    // Asking about many events takes a while, in which the rank must be able to add more.
    std::list<Watched> taken = std::exchange(watched_, {});
    lock.unlock();
    taken.remove_if([&](Watched& watched) { return has_ended(watched); });
    lock.lock();
    watched_.splice(watched_.begin(), taken);
  }
}

// An event that reports an error counts as complete: the rank meets that error itself.
bool Watchdog::has_ended(Watched& watched) const {
  const Activity& activity = *watched.activity;
  const auto is_pending = [](const cuda::OwnedEvent& event) {
    return cudaEventQuery(event.get()) == cudaErrorNotReady;
  };
  if (activity.done ? !is_pending(activity.done) : watched.activity.use_count() == 1) return true;
  if (!watched.since_due) {
    if (!activity.due || !is_pending(activity.due)) watched.since_due.emplace();
  } else if (watched.since_due->seconds() > timeout_seconds_) {
    end_process(fmt::format("waited {:g} s for {}", timeout_seconds_, activity.description));
  }
  return false;
}

// Aborting the communicators instead would let the GPU go on with whatever the buffers hold.
void Watchdog::end_process(const std::string& cause) const {
  note(fmt::format("triax: rank {} {}; NCCL_DEBUG=WARN may say more", world_rank_, cause));
  std::_Exit(1);
}

}  // namespace triax::runtime::nccl
