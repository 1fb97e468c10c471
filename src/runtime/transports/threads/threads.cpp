#include "runtime/transports/threads/threads.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "runtime/comm/transport.h"
#include "runtime/transports/threads/channel.h"
#include "runtime/transports/threads/job.h"

namespace triax::runtime {
namespace {

using threads::Channel;
using threads::Job;
using threads::Lock;

class ThreadGroup final : public Group {
 public:
  ThreadGroup(std::shared_ptr<Channel> channel, int rank, Device& device)
      : channel_(std::move(channel)), job_(channel_->job()), rank_(rank), device_(device) {}

  ~ThreadGroup() override {
    Lock lock = job_.lock();
    channel_->leave(lock, rank_);
    lock.unlock();
    if (helper_.joinable()) helper_.join();
  }

  int rank() const override { return rank_; }
  int size() const override { return channel_->size(); }
  std::string node() const override { return "local"; }

  void run(const Collective& collective, Stream& stream) override {
    if (size() == 1) return;
    check_call(collective, *this);
    stream.synchronize();
    Lock lock = job_.lock();
    const int64_t number = channel_->arrive(lock, rank_, collective, false, stream);
    channel_->work_through(lock, rank_, number, stream);
  }

  Event start(Collective collective, Stream& stream) override {
    if (size() == 1) return {};
    check_call(collective, *this);
    if (!helper_.joinable()) start_helper();
    stream.synchronize();
    const Collective::Kind kind = collective.kind;
    Lock lock = job_.lock();
    const int64_t number = channel_->arrive(lock, rank_, std::move(collective), true, stream);
    lock.unlock();
    return make_event(
        [channel = channel_, rank = rank_, number, kind] {
          Lock held = channel->job().lock();
          channel->await_collective(held, rank, number, kind);
        },
        [channel = channel_, rank = rank_, number] {
          Lock held = channel->job().lock();
          if (!channel->is_complete(number)) channel->abandon(held, rank);
        });
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    if (messages.empty()) return {};
    check_call(messages, *this);
    stream.synchronize();
    Lock lock = job_.lock();
    const auto pending = channel_->post(lock, rank_, messages, stream);
    lock.unlock();
    return make_event(
        [channel = channel_, pending] {
          Lock held = channel->job().lock();
          channel->await_exchange(held, *pending);
        },
        [channel = channel_, pending] {
          Lock held = channel->job().lock();
          if (!pending->peers.empty()) channel->abandon(held, pending->rank);
        });
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    std::string own(bytes);
    if (size() == 1) return {std::move(own)};
    Lock lock = job_.lock();
    const auto gathered = channel_->gather(lock, rank_, std::move(own));
    lock.unlock();
    return *gathered;
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    const std::vector<int> ranks = ranks_of_split(*this, color, key);
    Lock lock = job_.lock();
    auto channel = channel_->child(rank_, ranks, std::move(name));
    lock.unlock();
    return std::make_unique<ThreadGroup>(std::move(channel),
                                         std::ranges::find(ranks, rank_) - ranks.begin(), device_);
  }

 private:
  void start_helper() {
    helper_stream_ = device_.open_stream(1);
    helper_ = std::thread([this] {
      Lock lock = job_.lock();
      try {
        channel_->serve(lock, rank_, *helper_stream_);
      } catch (const Error&) {
        return;  // the job has stopped, and holds the reason
      }
    });
  }

  std::shared_ptr<Channel> channel_;
  Job& job_;
  int rank_;
  Device& device_;
  std::unique_ptr<Stream> helper_stream_;
  std::thread helper_;
};

}  // namespace

void run_thread_ranks(int ranks, Device& device, double timeout_seconds,
                      const std::function<void(Group& world)>& body) {
  run_thread_ranks(std::vector<Device*>(ranks, &device), timeout_seconds, body);
}

void run_thread_ranks(const std::vector<Device*>& devices, double timeout_seconds,
                      const std::function<void(Group& world)>& body) {
  const auto ranks = static_cast<int>(devices.size());
  ensure(ranks >= 1 && timeout_seconds > 0, "a job has ranks and a timeout");
  Job job(ranks, timeout_seconds, devices[0]->tuning().piece_bytes);
  std::vector<int> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  const auto channel = std::make_shared<Channel>(job, std::move(members), "world");
  const auto run_rank = [&](int rank) {
    std::exception_ptr error;
    try {
      ThreadGroup world(channel, rank, *devices[rank]);
      body(world);
    } catch (...) {
      error = std::current_exception();
    }
    job.finish(error);
  };
  if (ranks == 1) {
    run_rank(0);
  } else {
    std::vector<std::jthread> rank_threads;
    for (int rank = 0; rank < ranks; ++rank) {
      try {
        rank_threads.emplace_back(run_rank, rank);
      } catch (const std::system_error& error) {
        job.finish(std::make_exception_ptr(
            Error("cannot start a thread for rank {}: {}", rank, error.what())));
      }
    }
    job.await_ranks();
  }
  job.rethrow_error();
}

}  // namespace triax::runtime
