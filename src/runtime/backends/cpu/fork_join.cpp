#include "runtime/backends/cpu/fork_join.h"

#include <algorithm>
#include <ctime>
#include <utility>

namespace triax::runtime::cpu {
namespace {

using namespace std::chrono_literals;

// Longer than most gaps between a step's parallel operations, since waking a thread is slow.
constexpr auto idle_spin = 1ms;
constexpr auto least_wait_spin = 50us;
// Savings cover a few lost time slices, so that a rare one on an idle machine changes nothing.
constexpr auto most_balance = 10ms;
constexpr auto tolerated_loss = 2ms;
// The caller works alone for this many times the loss, which keeps losses to a few percent.
constexpr int alone_factor = 25;
constexpr auto longest_alone = 500ms;

// The processor time that this thread has used.
int64_t thread_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

ForkJoin::~ForkJoin() {
  is_ending_ = true;
  ++wakeups_;
  wakeups_.notify_all();
}

void ForkJoin::run(int64_t count, const Task& task) {
  while (std::ssize(helpers_) + 1 < threads_) {
    helpers_.emplace_back(&ForkJoin::help, this, static_cast<int>(helpers_.size()) + 1);
  }
  const Clock::time_point start = Clock::now();
  if (start < alone_until_) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  count_ = count;
  unfinished_ = static_cast<int32_t>(count);
  unclaimed_ = count - 1;
  ++wakeups_;
  wakeups_.notify_all();

  run_task(0, 0);
  const int64_t own = 1 + run_unclaimed(0);
  const Clock::time_point idle = Clock::now();
  const Clock::duration task_time = (idle - start) / own;
  wait_for_helpers(idle + std::max<Clock::duration>(2 * task_time, least_wait_spin));
  account(Clock::now() - idle);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ForkJoin::run_task(int64_t index, int thread) {
  try {
    (*task_)(index, thread);
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    failure_ = std::current_exception();
  }
  if (--unfinished_ == 0) unfinished_.notify_one();
}

// Gives the number of tasks that it ran.
int64_t ForkJoin::run_unclaimed(int thread) {
  int64_t done = 0;
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    run_task(count_ - left, thread);
    ++done;
    left = unclaimed_;
  }
  return done;
}

// While it spins, a helper yields, so that it takes no time from a thread that has work.
void ForkJoin::help(int thread) {
  for (uint32_t seen = wakeups_; !is_ending_; seen = wakeups_) {
    if (unclaimed_ > 0) {
      const int64_t before = thread_nanoseconds();
      run_unclaimed(thread);
      helped_nanoseconds_ += thread_nanoseconds() - before;
    }
    const Clock::time_point sleep_at = Clock::now() + idle_spin;
    while (wakeups_ == seen && Clock::now() < sleep_at) std::this_thread::yield();
    wakeups_.wait(seen);
  }
}

// A helper that is late has probably lost its core. Sleeping offers it this one.
void ForkJoin::wait_for_helpers(Clock::time_point spin_until) {
  for (int32_t left = unfinished_; left > 0; left = unfinished_) {
    if (Clock::now() > spin_until) unfinished_.wait(left);
  }
}

// Only half of the helpers' work counts as saved, since shared work runs less efficiently.
void ForkJoin::account(Clock::duration waited) {
  const std::chrono::nanoseconds saved(helped_nanoseconds_.exchange(0) / 2);
  balance_ = std::min<Clock::duration>(balance_ + saved - waited, most_balance);
  if (balance_ > -tolerated_loss) return;
  alone_until_ = Clock::now() + std::min<Clock::duration>(-balance_ * alone_factor, longest_alone);
  balance_ = {};
}

}  // namespace triax::runtime::cpu
