// Shares numbered tasks between the calling thread and helper threads, also on a busy machine.
//
// There is no barrier: the caller waits only for tasks that a helper has begun, so a helper that
// has no core costs nothing. If helpers keep losing their cores in the middle of tasks, the caller
// works alone for a while. Which thread runs a task never affects a result.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace triax::runtime::cpu {

class ForkJoin {
 public:
  using Task = std::function<void(int64_t index, int thread)>;  // the caller is thread 0

  // The helpers start on first use.
  explicit ForkJoin(int threads) : threads_(threads) {}
  ~ForkJoin();

  // Runs each index below `count`, which is positive; free threads take the lowest one left. If
  // tasks throw, one of their errors is thrown here. For one caller at a time.
  void run(int64_t count, const Task& task);

 private:
  using Clock = std::chrono::steady_clock;

  void run_task(int64_t index, int thread);
  int64_t run_unclaimed(int thread);
  void help(int thread);
  void wait_for_helpers(Clock::time_point spin_until);
  void account(Clock::duration waited);

  const int threads_;
  const Task* task_ = nullptr;  // these two are constant while any task is unfinished
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> wakeups_ = 0;            // what sleeping helpers wait on
  alignas(64) std::atomic<int64_t> helped_nanoseconds_ = 0;  // not yet in the balance
  std::atomic<bool> is_ending_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;

  Clock::duration balance_{};  // the time that helpers have lately saved, less the waits for them
  Clock::time_point alone_until_;
  std::vector<std::jthread> helpers_;  // last, so that they end first
};

}  // namespace triax::runtime::cpu
