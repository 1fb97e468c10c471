#include "runtime/transports/mpi/progress_engine.h"

#include <algorithm>
#include <chrono>

namespace triax::runtime::mpi {
namespace {

constexpr double control_seconds = 0.1;  // between looks at the side channel
constexpr double spin_seconds = 300e-6;  // without yielding, which costs a whole time slice
constexpr double shortest_sleep_seconds = 50e-6;
constexpr double longest_waiting_sleep_seconds = 1e-3;
constexpr double longest_background_sleep_seconds = 4e-3;

bool is_finished(const Call& call) {
  return std::ranges::all_of(call.transfers, &Transfer::is_done);
}

}  // namespace

// Locks the engine for the rank's own thread. With a plain lock, a busy background thread could
// starve it.
class ProgressEngine::PriorityLock {
 public:
  explicit PriorityLock(ProgressEngine& engine) : engine_(engine) {
    engine_.rank_wants_lock_ = true;
    engine_.mutex_.lock();
  }
  PriorityLock(const PriorityLock&) = delete;
  PriorityLock& operator=(const PriorityLock&) = delete;

  ~PriorityLock() {
    engine_.rank_wants_lock_ = false;
    const bool hands_over = !engine_.active_.empty() || engine_.is_closing_;
    engine_.mutex_.unlock();
    if (!hands_over) return;
    engine_.resume_.notify_one();
    engine_.wakeup_.notify();
  }

 private:
  ProgressEngine& engine_;
};

ProgressEngine::ProgressEngine(Device& device, Control& control, EventCount& wakeup,
                               double timeout_seconds)
    : control_(control),
      wakeup_(wakeup),
      timeout_seconds_(timeout_seconds),
      own_stream_(device.open_stream(1)),
      background_([this] { serve(); }) {}

void ProgressEngine::start(const Call& call, Stream& stream) {
  const PriorityLock lock(*this);
  enter(call);
  advance_all(stream);
}

void ProgressEngine::wait(const Call& call, Stream& stream) {
  const PriorityLock lock(*this);
  drive(call, stream);
}

void ProgressEngine::run(const Call& call, Stream* stream) {
  const PriorityLock lock(*this);
  enter(call);
  drive(call, stream != nullptr ? *stream : *own_stream_);
}

void ProgressEngine::abandon(const Call& call) {
  const PriorityLock lock(*this);
  if (!is_finished(call)) fail_as_abandoned();
}

void ProgressEngine::abandon(const Connections& group) {
  const PriorityLock lock(*this);
  if (std::ranges::count(active_, &group, &Entry::group) > 0) fail_as_abandoned();
}

void ProgressEngine::run_blocking(const char* doing, const std::function<void()>& work) {
  const PriorityLock lock(*this);
  const Watchdog watchdog(doing, timeout_seconds_);
  work();
}

void ProgressEngine::throw_if_failed() {
  const PriorityLock lock(*this);
  if (error_) std::rethrow_exception(error_);
}

void ProgressEngine::close() {
  if (!background_.joinable()) return;
  {
    const PriorityLock lock(*this);
    is_closing_ = true;
  }
  background_.join();
}

Activity ProgressEngine::activity() const {
  Activity activity;
  if (last_call_.group == nullptr) return activity;
  activity.operation =
      fmt::format("{} of the {} group", last_call_.operation, last_call_.group->name);
  for (const auto& transfer : last_call_.transfers) {
    Transfer* first = transfer.get();
    while (first->after && !first->after->is_done()) first = first->after.get();
    if (first->is_done()) continue;
    for (const int rank : first->awaited()) activity.awaited.push_back(rank);
  }
  return activity;
}

void ProgressEngine::enter(const Call& call) {
  if (error_) std::rethrow_exception(error_);
  last_call_ = {call.operation, call.group};
  for (const auto& transfer : call.transfers) active_.push_back({call.group, transfer});
}

void ProgressEngine::drive(const Call& call, Stream& stream) {
  if (error_) std::rethrow_exception(error_);
  last_call_ = call;
  for (Stopwatch idle; !is_finished(call);) {
    if (error_) std::rethrow_exception(error_);
    const uint32_t seen = wakeup_.epoch();
    if (advance_all(stream)) {
      idle = {};
    } else if (error_) {
      continue;
    } else if (idle.seconds() > timeout_seconds_) {
      error_ = std::make_exception_ptr(Error(control_.explain_stall(activity(), timeout_seconds_)));
    } else if (!spins_ || idle.seconds() > spin_seconds) {
      wakeup_.wait(seen, sleep_seconds(idle.seconds(), longest_waiting_sleep_seconds));
    }
  }
  last_call_.transfers.clear();
}

// One step of each transfer that can take one. Tells whether any did.
bool ProgressEngine::advance_all(Stream& stream) {
  bool advanced = false;
  try {
    if (since_control_.seconds() >= control_seconds) {
      since_control_ = {};
      control_.poll([&] { return activity(); });
      if (control_.first_failed()) throw Stopped();
    }
    if (error_) return false;
    for (const Entry& entry : active_) {
      Transfer& transfer = *entry.transfer;
      if (transfer.after && !transfer.after->is_done()) continue;
      transfer.after.reset();
      advanced |= transfer.advance(stream);
    }
  } catch (...) {
    if (!error_) error_ = std::current_exception();
  }
  active_.remove_if([](const Entry& entry) { return entry.transfer->is_done(); });
  return advanced;
}

// A peer on the same node ends any sleep by notifying us. Other peers must be polled. The interval
// grows with the wait, which bounds both the added delay and the time taken from computation.
double ProgressEngine::sleep_seconds(double idle_seconds, double longest) const {
  const auto needs_polling = [](const Entry& entry) { return entry.transfer->needs_polling(); };
  if (std::ranges::none_of(active_, needs_polling)) return control_seconds;
  return std::clamp(idle_seconds / 8, shortest_sleep_seconds, longest);
}

void ProgressEngine::fail_as_abandoned() {
  if (!error_) {
    error_ = std::make_exception_ptr(Error("abandoned communication that it had started"));
  }
}

void ProgressEngine::serve() {
  std::unique_lock lock(mutex_);
  for (Stopwatch idle; !is_closing_;) {
    const uint32_t seen = wakeup_.epoch();
    if (!rank_wants_lock_ && advance_all(*own_stream_)) {
      idle = {};
    } else if (rank_wants_lock_ || active_.empty() || error_) {
      resume_.wait_for(lock, std::chrono::duration<double>(control_seconds));
      idle = {};
    } else {
      const double interval = sleep_seconds(idle.seconds(), longest_background_sleep_seconds);
      lock.unlock();
      wakeup_.wait(seen, interval);
      lock.lock();
      if (wakeup_.epoch() != seen) idle = {};
    }
  }
}

}  // namespace triax::runtime::mpi
