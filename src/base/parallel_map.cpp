#include "base/parallel_map.h"

#include <algorithm>
#include <utility>

namespace triax {
namespace {

std::exception_ptr exception_of(const std::function<void()>& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

struct ParallelMap::ActiveStream {
  size_t index = 0;
  std::unique_ptr<BatchStream> stream;

  std::mutex reading;
  int64_t read = 0;  // batches
  std::atomic<bool> exhausted = false;

  int threads = 0;        // under mutex_
  int64_t delivered = 0;  // under mutex_
  int64_t progress = 0;
};

ParallelMap::ParallelMap(std::vector<int64_t> weights, OpenStream open, int threads,
                         int64_t max_bytes)
    : weights_(std::move(weights)),
      open_(std::move(open)),
      max_bytes_(max_bytes),
      free_bytes_(max_bytes),
      running_threads_(threads) {
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this, i] { run_thread(i); });
  } catch (...) {
    stop(nullptr);
    throw;
  }
}

void ParallelMap::wait() {
  threads_.clear();
  if (failure_) std::rethrow_exception(failure_);
}

bool ParallelMap::wait_for(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, limit, [&] { return running_threads_ == 0; });
}

std::exception_ptr ParallelMap::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void ParallelMap::stop(const std::exception_ptr& failure) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = failure;
  stopping_ = true;
  changed_.notify_all();
}

void ParallelMap::run_thread(int thread) {
  const std::exception_ptr failure = exception_of([&] {
    while (const std::shared_ptr<ActiveStream> active = choose_stream()) {
      while (run_batch(*active, thread)) {
      }
    }
  });
  if (failure) stop(failure);
  const std::lock_guard lock(mutex_);
  if (--running_threads_ == 0) ended_.notify_all();
}

std::shared_ptr<ParallelMap::ActiveStream> ParallelMap::choose_stream() {
  const std::lock_guard lock(mutex_);
  if (stopping_) return nullptr;
  std::erase_if(active_, [](const auto& active) { return active->exhausted.load(); });
  if (opened_ < weights_.size()) {
    active_.emplace_back(std::make_shared<ActiveStream>())->index = opened_++;
  }
  if (active_.empty()) return nullptr;
  const auto chosen = std::ranges::min_element(active_, {}, &ActiveStream::threads);
  ++(*chosen)->threads;
  return *chosen;
}

// False once the stream has no more batches, or the map is stopping.
bool ParallelMap::run_batch(ActiveStream& active, int thread) {
  std::unique_lock reading(active.reading);
  if (active.exhausted) return false;
  const int64_t turn = active.read++;
  std::unique_ptr<StreamBatch> batch;
  std::exception_ptr failure = exception_of([&] {
    if (turn == 0) active.stream = open_(active.index);
    if (active.stream) batch = active.stream->read_batch();
  });
  active.exhausted = !batch;
  // Reserved under the reading lock, so that no batch waits for memory that a later one holds.
  const int64_t bytes = batch ? std::min(batch->bytes, max_bytes_) : 0;
  const auto reserve = [&] {
    if (free_bytes_ < bytes) return false;
    free_bytes_ -= bytes;
    return true;
  };
  if (!await(reserve)) return false;
  reading.unlock();

  if (batch) {
    batch->thread = thread;
    failure = exception_of([&] { active.stream->work_on(*batch); });
  }
  if (!await([&] { return active.delivered == turn; })) return false;
  if (failure) std::rethrow_exception(failure);
  if (!batch) {
    if (active.stream) active.stream->finish();
    active.stream.reset();
    progress_ += weights_[active.index] - active.progress;
    return false;
  }
  active.stream->deliver_batch(*batch);
  active.progress += batch->progress;
  progress_ += batch->progress;
  batch.reset();

  const std::lock_guard lock(mutex_);
  free_bytes_ += bytes;
  ++active.delivered;
  changed_.notify_all();
  return true;
}

// The condition runs under mutex_. False if the map is stopping.
bool ParallelMap::await(const std::function<bool()>& condition) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopping_ || condition(); });
  return !stopping_;
}

}  // namespace triax
