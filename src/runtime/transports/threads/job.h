// What all thread ranks of one job share: the lock, their waits, and the way they stop.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace triax::runtime::threads {

using Lock = std::unique_lock<std::mutex>;

// One lock guards the state of the job and of all its groups. It is never held while data moves.
// Methods without a Lock parameter take it themselves, unless a comment says otherwise.
class Job {
 public:
  Job(int ranks, double timeout_seconds, int64_t piece_bytes);

  int64_t piece_bytes() const { return piece_bytes_; }  // as in DeviceTuning

  Lock lock() { return Lock(mutex_); }

  // Records a rank's call. Throws if the job has stopped.
  void begin(Lock& lock, int rank, const char* operation, const std::string& group);

  // Returns when `done`. Throws if the job stops or the deadline passes. `awaited` gives the ranks
  // that hold it up.
  void wait(Lock& lock, int rank, const std::function<bool()>& done,
            const std::function<std::vector<int>()>& awaited);

  // Makes a waiting rank check its condition again. The caller holds the lock.
  void wake(int rank);

  // Runs `work` without the lock. All use of another thread's tensors goes through here.
  void run_unlocked(Lock& lock, const std::function<void()>& work);

  // The next three stop the job, and end only once no thread can use another's tensors again.
  [[noreturn]] void fail(Lock& lock, const std::string& message);
  void abandon(Lock& lock, int rank);            // the rank has dropped unfinished communication
  void finish(const std::exception_ptr& error);  // a rank has ended; it stops the job if by `error`

  // Waits for all ranks to finish, or ends the process if some never do after a failure.
  void await_ranks();
  void rethrow_error() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Rank {
    std::condition_variable wakeup;
    std::atomic<uint64_t> wakeups = 0;  // what a spinning rank watches
    const char* operation = nullptr;
    std::string group;
    const std::function<std::vector<int>()>* awaited = nullptr;  // while it waits
  };

  void stop(Lock& lock, const std::exception_ptr& error);
  void throw_if_stopped(Lock& lock);
  std::string describe_timeout(int rank) const;

  double timeout_seconds_;
  int64_t piece_bytes_;
  bool spins_;
  std::mutex mutex_;
  std::condition_variable settled_;  // on a stop, or the end of unlocked work or of a rank
  std::deque<Rank> ranks_;
  int running_;
  int unlocked_calls_ = 0;
  bool stopped_ = false;
  bool timed_out_ = false;
  std::exception_ptr error_;
  int abandoned_by_ = -1;  // to blame if no rank's own error follows
};

}  // namespace triax::runtime::threads
