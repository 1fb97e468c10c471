// Streams and events.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "runtime/gpu/emulator/emulator.h"

struct CUevent_st {
  int gpu;
  std::shared_future<void> reached;
};

struct CUstream_st {
  int gpu;
  std::mutex mutex;
  std::condition_variable has_work;
  std::deque<std::function<void()>> work;  // an empty function is the last

  void push(std::function<void()> item) {
    const std::lock_guard lock(mutex);
    work.push_back(std::move(item));
    has_work.notify_one();
  }

  std::shared_future<void> mark() {
    const auto promise = std::make_shared<std::promise<void>>();
    std::shared_future<void> reached = promise->get_future();
    push([promise] { promise->set_value(); });
    return reached;
  }

  std::function<void()> take() {
    std::unique_lock lock(mutex);
    if (work.empty()) {
      has_work.wait(lock, [&] { return !work.empty(); });
      // The host gets ahead meanwhile, so that a missing wait shows.
      has_work.wait_for(lock, std::chrono::microseconds(50), [] { return false; });
    }
    std::function<void()> item = std::move(work.front());
    work.pop_front();
    return item;
  }
};

namespace triax::emulator {
namespace {

struct Streams {
  std::mutex mutex;
  std::set<cudaStream_t> open;
};

Streams& streams() {
  static auto* const instance = new Streams;  // streams may outlive main
  return *instance;
}

struct WaitCount {
  ~WaitCount() {
    if (std::getenv("TRIAX_EMULATED_COUNTS") == nullptr) return;
    std::fprintf(stderr, "emulator: %d waits\n", count.load());
  }
  std::atomic<int> count = 0;
} waits;

void serve(cudaStream_t stream) {
  const std::unique_ptr<CUstream_st> owner(stream);
  cudaSetDevice(stream->gpu);
  while (const std::function<void()> item = stream->take()) item();
}

cudaError_t wait_for(const std::vector<std::shared_future<void>>& marks) {
  ++waits.count;
  for (const std::shared_future<void>& mark : marks) mark.wait();
  return cudaSuccess;
}

void check_stream(cudaStream_t stream) {
  rule(stream != nullptr, "the default stream, which waits for all others, is not used");
  rule(stream->gpu == selected_gpu(), "work goes to a stream of the selected GPU");
}

}  // namespace

void submit(cudaStream_t stream, std::function<void()> work) {
  check_stream(stream);
  stream->push(std::move(work));
}

}  // namespace triax::emulator

namespace emulator = triax::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  *stream = new CUstream_st{.gpu = emulator::selected_gpu()};
  const std::lock_guard lock(emulator::streams().mutex);
  emulator::streams().open.insert(*stream);
  std::thread(emulator::serve, *stream).detach();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(emulator::streams().mutex);
  emulator::rule(emulator::streams().open.erase(stream) == 1, "a stream is destroyed once");
  stream->push(nullptr);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return emulator::wait_for({stream->mark()});
}

cudaError_t cudaDeviceSynchronize() {
  std::vector<std::shared_future<void>> marks;
  {
    const std::lock_guard lock(emulator::streams().mutex);
    for (cudaStream_t stream : emulator::streams().open) {
      if (stream->gpu == emulator::selected_gpu()) marks.push_back(stream->mark());
    }
  }
  return emulator::wait_for(marks);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  stream->push([reached = event->reached] { reached.wait(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st{.gpu = emulator::selected_gpu()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  emulator::rule(event->gpu == stream->gpu, "an event is recorded on a stream of its own GPU");
  event->reached = stream->mark();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto status = event->reached.wait_for(std::chrono::seconds(0));
  return status == std::future_status::ready ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return emulator::wait_for({event->reached}); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
