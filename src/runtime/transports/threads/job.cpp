#include "runtime/transports/threads/job.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/machine.h"
#include "base/progress.h"
#include "runtime/comm/transport.h"

namespace triax::runtime::threads {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double spin_seconds = 200e-6;
constexpr double unwinding_seconds = 10;
constexpr double longest_timeout_seconds = 1e9;  // within the range of the clock

bool is_real(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Stopped&) {
    return false;
  } catch (...) {
    return true;
  }
}

}  // namespace

Job::Job(int ranks, double timeout_seconds, int64_t piece_bytes)
    : timeout_seconds_(std::min(timeout_seconds, longest_timeout_seconds)),
      piece_bytes_(piece_bytes),
      spins_(ranks > 1 && ranks <= usable_cores()),
      ranks_(ranks),
      running_(ranks) {}

void Job::begin(Lock& lock, int rank, const char* operation, const std::string& group) {
  throw_if_stopped(lock);
  ranks_[rank].operation = operation;
  ranks_[rank].group = group;
}

void Job::wait(Lock& lock, int rank, const std::function<bool()>& done,
               const std::function<std::vector<int>()>& awaited) {
  if (done()) return;
  Rank& self = ranks_[rank];
  const auto is_over = [&] { return stopped_ || done(); };
  self.awaited = &awaited;
  const Stopwatch waited;
  while (spins_ && !is_over() && waited.seconds() < spin_seconds) {
    const uint64_t seen = self.wakeups;
    lock.unlock();
    while (self.wakeups == seen && waited.seconds() < spin_seconds) std::this_thread::yield();
    lock.lock();
  }
  if (!self.wakeup.wait_for(lock, Seconds(timeout_seconds_), is_over)) {
    timed_out_ = true;
    const std::string message = describe_timeout(rank);
    self.awaited = nullptr;
    fail(lock, message);
  }
  self.awaited = nullptr;
  if (!done()) throw_if_stopped(lock);
}

void Job::wake(int rank) {
  ++ranks_[rank].wakeups;
  ranks_[rank].wakeup.notify_one();
}

void Job::run_unlocked(Lock& lock, const std::function<void()>& work) {
  throw_if_stopped(lock);
  ++unlocked_calls_;
  lock.unlock();
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  --unlocked_calls_;
  if (stopped_) settled_.notify_all();
  if (!error) return;
  stop(lock, error);
  throw Stopped();
}

void Job::fail(Lock& lock, const std::string& message) {
  stop(lock, std::make_exception_ptr(Error(message)));
  throw Error(message);
}

void Job::abandon(Lock& lock, int rank) {
  if (!stopped_) abandoned_by_ = rank;
  stop(lock, nullptr);
}

void Job::finish(const std::exception_ptr& error) {
  Lock lock(mutex_);
  if (error) stop(lock, is_real(error) ? error : nullptr);
  if (--running_ == 0) settled_.notify_all();
}

void Job::await_ranks() {
  Lock lock(mutex_);
  settled_.wait(lock, [&] { return running_ == 0 || stopped_; });
  // A rank that computes notices the failure at its next call, which a timeout has ruled out.
  const Seconds grace(unwinding_seconds + (timed_out_ ? 0 : timeout_seconds_));
  if (settled_.wait_for(lock, grace, [&] { return running_ == 0; })) return;
  try {
    rethrow_error();
  } catch (const std::exception& error) {
    note(fmt::format("triax: {}", error.what()));
  }
  std::_Exit(1);
}

void Job::rethrow_error() const {
  if (error_) std::rethrow_exception(error_);
  if (stopped_) throw Error("rank {} abandoned communication that it had started", abandoned_by_);
}

void Job::stop(Lock& lock, const std::exception_ptr& error) {
  if (!error_) error_ = error;
  if (!stopped_) {
    stopped_ = true;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) wake(rank);
    settled_.notify_all();
  }
  settled_.wait(lock, [&] { return unlocked_calls_ == 0; });
}

void Job::throw_if_stopped(Lock& lock) {
  if (!stopped_) return;
  stop(lock, nullptr);
  throw Stopped();
}

std::string Job::describe_timeout(int rank) const {
  std::vector<Activity> activities;
  for (const Rank& other : ranks_) {
    Activity& activity = activities.emplace_back();
    if (other.operation != nullptr) {
      activity.operation = fmt::format("{} of the {} group", other.operation, other.group);
    }
    if (other.awaited != nullptr) activity.awaited = (*other.awaited)();
  }
  return describe_stall(rank, timeout_seconds_, activities);
}

}  // namespace triax::runtime::threads
