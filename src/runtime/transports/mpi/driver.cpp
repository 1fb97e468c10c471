#include "runtime/transports/mpi/driver.h"

#include <algorithm>
#include <chrono>

namespace triax::runtime::mpi {
namespace {

constexpr double control_seconds = 0.1;  // between looks at the side channel
constexpr double spin_seconds = 300e-6;  // without yielding, which costs a whole time slice
constexpr double shortest_nap_seconds = 50e-6;
constexpr double longest_waiting_nap_seconds = 1e-3;
constexpr double longest_background_nap_seconds = 4e-3;

bool is_finished(const Call& call) {
  return std::ranges::all_of(call.transfers, &Transfer::is_done);
}

}  // namespace

// The rank's hold on the driver. A mutex alone would let a busy background thread keep it.
class Driver::Turn {
 public:
  explicit Turn(Driver& driver) : driver_(driver) {
    driver_.rank_wants_turn_ = true;
    driver_.mutex_.lock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    driver_.rank_wants_turn_ = false;
    const bool hands_over = !driver_.active_.empty() || driver_.is_closing_;
    driver_.mutex_.unlock();
    if (!hands_over) return;
    driver_.resume_.notify_one();
    driver_.bell_.ring();
  }

 private:
  Driver& driver_;
};

Driver::Driver(Device& device, Control& control, Bell& bell, double timeout_seconds)
    : control_(control),
      bell_(bell),
      timeout_seconds_(timeout_seconds),
      own_stream_(device.open_stream(1)),
      background_([this] { serve(); }) {}

void Driver::start(const Call& call, Stream& stream) {
  const Turn turn(*this);
  enter(call);
  advance_all(stream);
}

void Driver::wait(const Call& call, Stream& stream) {
  const Turn turn(*this);
  drive(call, stream);
}

void Driver::run(const Call& call, Stream* stream) {
  const Turn turn(*this);
  enter(call);
  drive(call, stream != nullptr ? *stream : *own_stream_);
}

void Driver::abandon(const Call& call) {
  const Turn turn(*this);
  if (!is_finished(call)) fail_as_abandoned();
}

void Driver::abandon(const Wiring& wiring) {
  const Turn turn(*this);
  if (std::ranges::count(active_, &wiring, &Entry::wiring) > 0) fail_as_abandoned();
}

void Driver::run_blocking(const char* doing, const std::function<void()>& work) {
  const Turn turn(*this);
  const Watchdog watchdog(doing, timeout_seconds_);
  work();
}

void Driver::throw_if_failed() {
  const Turn turn(*this);
  if (error_) std::rethrow_exception(error_);
}

void Driver::close() {
  if (!background_.joinable()) return;
  {
    const Turn turn(*this);
    is_closing_ = true;
  }
  background_.join();
}

Activity Driver::activity() const {
  Activity activity;
  if (last_call_.wiring == nullptr) return activity;
  activity.operation =
      fmt::format("{} of the {} group", last_call_.operation, last_call_.wiring->name);
  for (const auto& transfer : last_call_.transfers) {
    Transfer* first = transfer.get();
    while (first->after && !first->after->is_done()) first = first->after.get();
    if (first->is_done()) continue;
    for (const int rank : first->awaited()) activity.awaited.push_back(rank);
  }
  return activity;
}

void Driver::enter(const Call& call) {
  if (error_) std::rethrow_exception(error_);
  last_call_ = {call.operation, call.wiring};
  for (const auto& transfer : call.transfers) active_.push_back({call.wiring, transfer});
}

void Driver::drive(const Call& call, Stream& stream) {
  if (error_) std::rethrow_exception(error_);
  last_call_ = call;
  for (Stopwatch idle; !is_finished(call);) {
    if (error_) std::rethrow_exception(error_);
    const uint32_t seen = bell_.rings();
    if (advance_all(stream)) {
      idle = {};
    } else if (error_) {
      continue;
    } else if (idle.seconds() > timeout_seconds_) {
      error_ = std::make_exception_ptr(Error(control_.explain_stall(activity(), timeout_seconds_)));
    } else if (!spins_ || idle.seconds() > spin_seconds) {
      bell_.sleep(seen, nap_seconds(idle.seconds(), longest_waiting_nap_seconds));
    }
  }
  last_call_.transfers.clear();
}

// One step of each transfer that can take one. Tells whether any did.
bool Driver::advance_all(Stream& stream) {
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

// A bell cuts any nap short. Without one, naps grow with the wait, which bounds both the delay that
// they add and the time that polling takes from computation.
double Driver::nap_seconds(double idle_seconds, double longest) const {
  const auto needs_polling = [](const Entry& entry) { return entry.transfer->needs_polling(); };
  if (std::ranges::none_of(active_, needs_polling)) return control_seconds;
  return std::clamp(idle_seconds / 8, shortest_nap_seconds, longest);
}

void Driver::fail_as_abandoned() {
  if (!error_)
    error_ = std::make_exception_ptr(Error("abandoned communication that it had started"));
}

void Driver::serve() {
  std::unique_lock lock(mutex_);
  for (Stopwatch idle; !is_closing_;) {
    const uint32_t seen = bell_.rings();
    if (!rank_wants_turn_ && advance_all(*own_stream_)) {
      idle = {};
    } else if (rank_wants_turn_ || active_.empty() || error_) {
      resume_.wait_for(lock, std::chrono::duration<double>(control_seconds));
      idle = {};
    } else {
      const double nap = nap_seconds(idle.seconds(), longest_background_nap_seconds);
      lock.unlock();
      bell_.sleep(seen, nap);
      lock.lock();
      if (bell_.rings() != seen) idle = {};
    }
  }
}

}  // namespace triax::runtime::mpi
