// An ordered parallel map over streams of batches. A stream's batches are read one at a time,
// worked on in parallel, and delivered in the order in which they were read. A thread opens a new
// stream while there is one, and then joins an open one, so one large file uses all cores too.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace triax {

struct StreamBatch {
  virtual ~StreamBatch() = default;

  int64_t bytes = 0;     // counted against the map's limit until the batch is delivered
  int64_t progress = 0;  // its part of the stream's weight
  int thread = 0;        // that works on it and delivers it, from 0
};

class BatchStream {
 public:
  virtual ~BatchStream() = default;

  virtual std::unique_ptr<StreamBatch> read_batch() = 0;  // null after the last
  virtual void work_on(StreamBatch& batch) const = 0;
  virtual void deliver_batch(StreamBatch& batch) = 0;
  virtual void finish() = 0;  // after the last delivery
};

// `read` may run at the same time as `deliver`, so the two must not share state.
template <typename Batch>
class BatchStreamOf : public BatchStream {
 protected:
  virtual bool read(Batch& batch) = 0;
  virtual void work(Batch& batch) const = 0;
  virtual void deliver(Batch& batch) = 0;

 private:
  std::unique_ptr<StreamBatch> read_batch() final {
    auto batch = std::make_unique<Batch>();
    return read(*batch) ? std::move(batch) : nullptr;
  }
  void work_on(StreamBatch& batch) const final { work(static_cast<Batch&>(batch)); }
  void deliver_batch(StreamBatch& batch) final { deliver(static_cast<Batch&>(batch)); }
};

// Gives null if nothing is left to do for that stream.
using OpenStream = std::function<std::unique_ptr<BatchStream>(size_t index)>;

// Starts at once. An exception stops all streams; within one stream, the earliest batch's wins.
class ParallelMap {
 public:
  // There is a stream for each weight. A batch of more than `max_bytes` runs alone.
  ParallelMap(std::vector<int64_t> weights, OpenStream open, int threads,
              int64_t max_bytes = std::numeric_limits<int64_t>::max());
  ParallelMap(const ParallelMap&) = delete;
  ParallelMap& operator=(const ParallelMap&) = delete;
  ~ParallelMap() { stop(nullptr); }

  void wait();                                     // rethrows the failure
  bool wait_for(std::chrono::milliseconds limit);  // gives whether the threads have ended
  std::exception_ptr failure();
  int64_t progress() const { return progress_; }  // up to the sum of the weights

 private:
  struct ActiveStream;

  void stop(const std::exception_ptr& failure);
  void run_thread(int thread);
  std::shared_ptr<ActiveStream> choose_stream();
  bool run_batch(ActiveStream& active, int thread);
  bool await(const std::function<bool()>& condition);

  const std::vector<int64_t> weights_;
  const OpenStream open_;
  const int64_t max_bytes_;
  std::atomic<int64_t> progress_ = 0;

  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::condition_variable ended_;
  size_t opened_ = 0;
  std::vector<std::shared_ptr<ActiveStream>> active_;
  int64_t free_bytes_;
  int running_threads_;
  bool stopping_ = false;
  std::exception_ptr failure_;

  std::vector<std::jthread> threads_;  // last, so that they are joined first
};

}  // namespace triax
