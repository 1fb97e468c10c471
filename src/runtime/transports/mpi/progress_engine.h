// Drives all of a process's transfers, whatever their group, so that none can block another.
//
// MPI need not move anything between calls to it, and staging slots need someone to fill them.
// While the rank waits, its own thread does that. While it computes, a background thread does,
// asleep except when there is work. They take turns, so MPI_THREAD_SERIALIZED is enough.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/progress.h"
#include "runtime/transports/mpi/control.h"
#include "runtime/transports/mpi/transfer.h"

namespace triax::runtime::mpi {

// One call on a group.
struct Call {
  const char* operation = nullptr;
  const Connections* group = nullptr;
  std::vector<std::shared_ptr<Transfer>> transfers;
};

// After any failure it advances nothing, so it touches no tensor again, and its calls throw.
class ProgressEngine {
 public:
  ProgressEngine(Device& device, Control& control, EventCount& wakeup, double timeout_seconds);
  ~ProgressEngine() { close(); }

  // Waits spin for a while before they sleep, if the rank has a core to itself.
  void allow_spinning() { spins_ = true; }

  void start(const Call& call, Stream& stream);
  void wait(const Call& call, Stream& stream);
  // Both, with no handover to the background. Null is for a call that moves no tensor.
  void run(const Call& call, Stream* stream);

  // Fails if any of the call's transfers, or any of the group's, is unfinished.
  void abandon(const Call& call);
  void abandon(const Connections& group);

  // Runs blocking MPI calls, under a Watchdog.
  void run_blocking(const char* doing, const std::function<void()>& work);

  void throw_if_failed();

  // Ends the background thread. The two accessors are for use after it.
  void close();
  bool has_unfinished() const { return !active_.empty(); }
  Activity activity() const;

 private:
  class PriorityLock;

  struct Entry {
    const Connections* group;
    std::shared_ptr<Transfer> transfer;
  };

  void enter(const Call& call);
  void drive(const Call& call, Stream& stream);
  bool advance_all(Stream& stream);
  double sleep_seconds(double idle_seconds, double longest) const;
  void fail_as_abandoned();
  void serve();

  Control& control_;
  EventCount& wakeup_;
  double timeout_seconds_;
  bool spins_ = false;
  std::unique_ptr<Stream> own_stream_;

  std::atomic<bool> rank_wants_lock_ = false;
  std::mutex mutex_;  // guards the rest, and all calls to MPI
  std::condition_variable resume_;
  std::list<Entry> active_;
  Call last_call_;  // with its transfers only while the rank waits, or if that wait failed
  Stopwatch since_control_;
  std::exception_ptr error_;
  bool is_closing_ = false;
  std::thread background_;
};

}  // namespace triax::runtime::mpi
