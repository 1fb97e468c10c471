#include "corpus/curate/crew.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"

namespace triax::corpus::curate {
namespace {

constexpr std::chrono::milliseconds meeting_interval{200};

// Heaviest first, each to the rank that has least so far.
std::vector<size_t> deal_lanes(const std::vector<int64_t>& weights, const runtime::Group& world) {
  std::vector<size_t> lanes(weights.size());
  std::iota(lanes.begin(), lanes.end(), 0);
  std::ranges::stable_sort(lanes, std::greater(), [&](size_t lane) { return weights[lane]; });
  std::vector<int64_t> loads(world.size());
  std::vector<size_t> own;
  for (const size_t lane : lanes) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += weights[lane] + 1;
    if (lightest - loads.begin() == world.rank()) own.push_back(lane);
  }
  std::ranges::sort(own);
  return own;
}

// One rank's threads on one pass.
class Shift {
 public:
  Shift(std::vector<size_t> lanes, const std::vector<int64_t>& weights, const OpenLane& open,
        int threads, int64_t memory)
      : lanes_(std::move(lanes)),
        weights_(weights),
        open_(open),
        memory_(memory),
        free_memory_(memory),
        working_(lanes_.empty() ? 0 : threads) {
    try {
      for (int left = working_; left > 0; --left) threads_.emplace_back([this] { work(); });
    } catch (...) {
      stop();
      throw;
    }
  }
  Shift(const Shift&) = delete;
  Shift& operator=(const Shift&) = delete;
  ~Shift() { stop(); }

  // Waits a moment for the threads to end, and gives whether they have.
  bool await_end() {
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, meeting_interval, [&] { return working_ == 0; });
  }

  std::exception_ptr failure() {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

  int64_t progress() const { return progress_; }

 private:
  struct Running {
    size_t index = 0;
    std::unique_ptr<Lane> lane;

    std::mutex reading;
    int64_t read = 0;  // batches
    std::atomic<bool> exhausted = false;

    int helpers = 0;        // under mutex_
    int64_t delivered = 0;  // under mutex_
    int64_t progress = 0;
  };

  struct Stopping {};

  void stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }

  void work() {
    std::exception_ptr failure;
    try {
      while (const std::shared_ptr<Running> running = choose_lane()) {
        while (take_batch(*running)) {
        }
      }
    } catch (const Stopping&) {  // NOLINT(bugprone-empty-catch): the cause is elsewhere
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (failure && !failure_) failure_ = failure;
    stopping_ = stopping_ || failure;
    changed_.notify_all();
    if (--working_ == 0) ended_.notify_all();
  }

  std::shared_ptr<Running> choose_lane() {
    const std::lock_guard lock(mutex_);
    if (stopping_) return nullptr;
    std::erase_if(running_, [](const auto& running) { return running->exhausted.load(); });
    if (started_ < lanes_.size()) {
      running_.push_back(std::make_shared<Running>());
      running_.back()->index = lanes_[started_++];
    }
    if (running_.empty()) return nullptr;
    const auto chosen = std::ranges::min_element(running_, {}, &Running::helpers);
    ++(*chosen)->helpers;
    return *chosen;
  }

  // False once the lane has no more.
  bool take_batch(Running& running) {
    std::unique_lock reading(running.reading);
    if (running.exhausted) return false;
    const int64_t turn = running.read++;
    std::unique_ptr<Batch> batch = read_next(running, turn == 0);
    // Memory is taken in the lane's order, so no batch waits for it behind a later one.
    const int64_t memory = batch ? take_memory(*batch) : 0;
    reading.unlock();

    if (batch) running.lane->work_on(*batch);
    await([&] { return running.delivered == turn; });
    if (!batch) {
      if (running.lane) running.lane->finish();
      running.lane.reset();
      progress_ += weights_[running.index] - running.progress;
      return false;
    }
    running.lane->deliver_batch(*batch);
    running.progress += batch->progress;
    progress_ += batch->progress;
    batch.reset();

    const std::lock_guard lock(mutex_);
    free_memory_ += memory;
    ++running.delivered;
    changed_.notify_all();
    return true;
  }

  std::unique_ptr<Batch> read_next(Running& running, bool is_first) {
    try {
      if (is_first) running.lane = open_(running.index);
      std::unique_ptr<Batch> batch = running.lane ? running.lane->read_batch() : nullptr;
      running.exhausted = !batch;
      return batch;
    } catch (...) {
      running.exhausted = true;
      throw;
    }
  }

  int64_t take_memory(const Batch& batch) {
    const int64_t need = batch.bytes * memory_per_batch_byte;
    if (need > memory_ && !batch.place.empty()) {
      throw InputError(
          "{}: a record of about {} does not fit in the memory limit; raise `memory` by {} and run "
          "again, which resumes",
          batch.place, format_bytes(batch.bytes), format_bytes(need - memory_));
    }
    const int64_t taken = std::min(need, memory_);
    const std::unique_lock lock = await([&] { return free_memory_ >= taken; });
    free_memory_ -= taken;
    return taken;
  }

  template <typename Condition>
  std::unique_lock<std::mutex> await(const Condition& condition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || condition(); });
    if (stopping_) throw Stopping();
    return lock;
  }

  const std::vector<size_t> lanes_;
  const std::vector<int64_t>& weights_;
  const OpenLane& open_;
  const int64_t memory_;
  std::atomic<int64_t> progress_ = 0;

  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::condition_variable ended_;
  size_t started_ = 0;
  std::vector<std::shared_ptr<Running>> running_;
  int64_t free_memory_;
  int working_;
  bool stopping_ = false;
  std::exception_ptr failure_;

  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

void Crew::run(const std::string& label, const std::vector<int64_t>& weights,
               const OpenLane& open) {
  const int64_t total = std::reduce(weights.begin(), weights.end());
  ProgressBar bar(label, total);
  LiveLine line;
  const Stopwatch elapsed;
  Shift shift(deal_lanes(weights, world_), weights, open, threads_, memory_);
  while (true) {
    const bool has_ended = shift.await_end();
    const std::exception_ptr failure = shift.failure();
    const std::vector<double> sums = runtime::sum_over(
        world_, {has_ended ? 0. : 1., failure ? 1. : 0., static_cast<double>(shift.progress())});
    if (sums[1] > 0) {
      runtime::together(world_, [&] {
        if (failure) std::rethrow_exception(failure);
      });
    }
    if (sums[0] == 0) return;
    if (is_first() && total > 0) bar.update(static_cast<int64_t>(sums[2]));
    if (is_first() && total == 0) line.show(label + "  " + format_duration(elapsed.seconds()));
  }
}

void Crew::run_each(const std::string& label, const std::vector<int64_t>& weights,
                    const std::function<void(size_t)>& work) {
  run(label, weights, [&](size_t index) {
    work(index);
    return nullptr;
  });
}

std::string Crew::run_once(const std::string& label, const std::function<std::string()>& work) {
  std::string result;
  Crew(world_, 1, memory_).run_each(label, {0}, [&](size_t) { result = work(); });
  return runtime::on_first_rank(world_, [&] { return std::move(result); });
}

}  // namespace triax::corpus::curate
