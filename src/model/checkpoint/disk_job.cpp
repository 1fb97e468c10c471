#include "model/checkpoint/disk_job.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace triax::model {
namespace {

using Seconds = std::chrono::duration<double>;

// How often waiting ranks exchange status; far below any transport deadline.
constexpr Seconds meeting_interval{0.02};

// A rank's status travels as one of these letters.
enum Status : char {
  running = 'r',
  stuck = 's',
  done = 'd',
  stopped = 'x',  // because another rank failed
  failed = 'f',
  refused = 'i',  // an InputError
};

struct StopRequest {};

// Makes a write past the file size limit fail as on a full disk, instead of ending the process.
void block_file_size_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

struct DiskJob::Shared {
  Status run(const Work& work) {
    try {
      text = work([this] {
        progressed = true;
        if (stop) throw StopRequest();
      });
      return done;
    } catch (const StopRequest&) {
      return stopped;
    } catch (const InputError& error) {
      text = error.what();
      return refused;
    } catch (const std::exception& error) {
      text = error.what();
      return failed;
    }
  }

  bool ends_within(Seconds time) const { return end.wait_for(time) == std::future_status::ready; }

  std::atomic<bool> progressed = false;
  std::atomic<bool> stop = false;
  std::string text;  // the result or the error's message; the work's own until it ends
  std::promise<Status> promise;
  std::shared_future<Status> end = promise.get_future().share();
};

DiskJob::DiskJob(runtime::Group& world, double stall_seconds, Work work)
    : world_(world),
      stall_seconds_(stall_seconds),
      shared_(std::make_shared<Shared>()),
      thread_([shared = shared_, work = std::move(work)] {
        block_file_size_signal();
        shared->promise.set_value(shared->run(work));
      }) {}

DiskJob::~DiskJob() {
  shared_->stop = true;
  if (shared_->ends_within(Seconds(stall_seconds_ - idle_seconds_))) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

std::optional<DiskJob::Results> DiskJob::poll() {
  Status own = idle_seconds_ < stall_seconds_ ? running : stuck;
  if (shared_->ends_within(Seconds(0))) own = shared_->end.get();
  std::string statuses;
  for (const std::string& status : world_.gather_bytes(std::string(1, own))) statuses += status;

  if (const size_t rank = statuses.find(stuck); rank != std::string::npos) {
    throw Error("rank {} has waited {} for the disk without progress; check the file system", rank,
                format_duration(stall_seconds_));
  }
  const size_t culprit = std::min(statuses.find(failed), statuses.find(refused));
  if (culprit != std::string::npos) shared_->stop = true;
  if (statuses.find(running) != std::string::npos) return std::nullopt;

  Results texts = world_.gather_bytes(shared_->text);
  ended_ = true;
  if (culprit == std::string::npos) return texts;
  if (statuses[culprit] == refused) throw InputError(texts[culprit]);
  throw Error(texts[culprit]);
}

DiskJob::Results DiskJob::wait() {
  while (true) {
    // Idle time is counted in polls, so a process that was suspended does not seem stalled.
    const bool ended = shared_->ends_within(meeting_interval);
    const bool progressed = shared_->progressed.exchange(false);
    idle_seconds_ = ended || progressed ? 0 : idle_seconds_ + meeting_interval.count();
    if (std::optional<Results> results = poll()) return std::move(*results);
  }
}

}  // namespace triax::model
