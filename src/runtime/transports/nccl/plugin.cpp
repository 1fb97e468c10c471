// The NCCL plug-in. Each group has a communicator and a stream, which events tie to the stream that
// computes, so the host never waits for a tensor.
//
// Several communicators on one GPU can deadlock unless their kernels start in the order of the
// calls, which NCCL_LAUNCH_ORDER_IMPLICIT ensures. triax's own order is safe even if every call
// waits for the one before it.
#include <fmt/ranges.h>
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "base/error.h"
#include "runtime/comm/host.h"
#include "runtime/comm/transport.h"
#include "runtime/plugins/interfaces.h"
#include "runtime/transports/nccl/watchdog.h"

namespace triax::runtime::nccl {
namespace {

constexpr int first_version_with_launch_order = 22600;

void check_nccl(ncclResult_t status, const std::string& doing) {
  if (status == ncclSuccess) return;
  const bool may_be_hidden =
      status == ncclUnhandledCudaError && std::getenv("SLURM_JOB_ID") != nullptr;
  throw Error("NCCL failed in {}: {}. {}{}", doing, ncclGetErrorString(status),
              ncclGetLastError(nullptr),
              may_be_hidden ? " Slurm's --gpus-per-task hides a rank's neighbours from NCCL; use "
                              "--gpus-per-node, or add --gpu-bind=none"
                            : "");
}

ncclDataType_t type_of(const Tensor& tensor) {
  if (tensor.dtype == DType::int32) return ncclInt32;
  return tensor.dtype == DType::bf16 ? ncclBfloat16 : ncclFloat32;
}

class NcclGroup final : public Group {
 public:
  NcclGroup(std::shared_ptr<Group> host, std::string name, int world_rank, int gpu,
            std::shared_ptr<Watchdog> watchdog)
      : host_(std::move(host)),
        name_(std::move(name)),
        world_rank_(world_rank),
        gpu_(gpu),
        watchdog_(std::move(watchdog)) {
    if (size() > 1) connect();
  }

  ~NcclGroup() override {
    if (communicator_ == nullptr) return;
    // After an error the other ranks may never come, and the process is about to end.
    if (std::uncaught_exceptions() > 0) return;
    cudaStreamSynchronize(stream_.get());
    const auto guard = watch_host(fmt::format("the {} group to close", name_));
    watchdog_->remove(communicator_);
    ncclCommDestroy(communicator_);
  }

  int rank() const override { return host_->rank(); }
  int size() const override { return host_->size(); }
  std::string node() const override { return host_->node(); }

  void run(const Collective& collective, Stream& stream) override {
    start(collective, stream).wait();
  }

  Event start(Collective collective, Stream& stream) override {
    if (size() == 1) return {};
    check_call(collective, *this);
    ensure(collective.totals.empty(), "NCCL gets no sum in a fixed order");
    const std::string description =
        fmt::format("{} of the {} group", name_of(collective.kind), name_);
    return issue(description, stream, collective.tensors.size(),
                 [&](size_t i) { return add(collective.kind, collective.tensors[i]); });
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    if (messages.empty()) return {};
    check_call(messages, *this);
    std::vector<int> peers;
    for (const Message& message : messages) {
      const int peer = members_[message.peer];
      if (std::ranges::count(peers, peer) == 0) peers.push_back(peer);
    }
    const std::string description =
        fmt::format("an exchange with rank {} in the {} group", fmt::join(peers, " and "), name_);
    return issue(description, stream, messages.size(), [&](size_t i) { return add(messages[i]); });
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    return host_->gather_bytes(bytes);
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    return std::make_unique<NcclGroup>(host_->split(color, key, name), name, world_rank_, gpu_,
                                       watchdog_);
  }

 private:
  void connect() {
    for (const double member : concatenate_over(*host_, {static_cast<double>(world_rank_)})) {
      members_.push_back(static_cast<int>(member));
    }
    const std::string doing = fmt::format("connecting the {} group", name_);
    ncclUniqueId id;
    const std::string bytes = on_first_rank(*host_, [&] {
      check_nccl(ncclGetUniqueId(&id), doing);
      return std::string(id.internal, sizeof id.internal);
    });
    std::memcpy(id.internal, bytes.data(), sizeof id.internal);
    cuda::select_gpu(gpu_);
    stream_ = cuda::make_stream(/*is_urgent=*/true);
    const auto guard = watch_host(fmt::format("the {} group to connect", name_));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    // A data and a pipeline transfer may both run beside a product. The others are waited for.
    const bool is_awaited = name_ == "tensor" || name_ == "expert" || name_ == "context";
    if (!is_awaited) config.maxCTAs = transfer_processors / 2;
    check_nccl(ncclCommInitRankConfig(&communicator_, size(), id, rank(), &config), doing);
    watchdog_->add(communicator_, name_);
  }

  // The timeout applies until the caller drops the result.
  std::shared_ptr<const Activity> watch_host(std::string description) const {
    auto activity = std::make_shared<const Activity>(Activity{std::move(description)});
    watchdog_->watch(activity);
    return activity;
  }

  // All are in place, as NCCL defines it: a rank's part lies within the whole.
  ncclResult_t add(Collective::Kind kind, const Tensor& whole) const {
    if (whole.size() == 0) return ncclSuccess;
    const ncclDataType_t type = type_of(whole);
    if (kind == Collective::Kind::all_reduce) {
      return ncclAllReduce(whole.data, whole.data, whole.size(), type, ncclSum, communicator_,
                           stream_.get());
    }
    const Tensor own = whole.part(rank(), size());
    if (kind == Collective::Kind::all_gather) {
      return ncclAllGather(own.data, whole.data, own.size(), type, communicator_, stream_.get());
    }
    return ncclReduceScatter(whole.data, own.data, own.size(), type, ncclSum, communicator_,
                             stream_.get());
  }

  ncclResult_t add(const Message& message) const {
    const Tensor& tensor = message.tensor;
    if (tensor.size() == 0) return ncclSuccess;
    if (message.direction == Message::Direction::send) {
      return ncclSend(tensor.data, tensor.size(), type_of(tensor), message.peer, communicator_,
                      stream_.get());
    }
    return ncclRecv(tensor.data, tensor.size(), type_of(tensor), message.peer, communicator_,
                    stream_.get());
  }

  // Makes `count` calls as one group, behind the work that `stream` has been given.
  Event issue(const std::string& description, Stream& stream, size_t count,
              const std::function<ncclResult_t(size_t)>& call) {
    auto* const compute = static_cast<cudaStream_t>(stream.native_handle());
    cuda::select_gpu(gpu_);
    cuda::check(cudaStreamWaitEvent(stream_.get(), cuda::record_event(compute).get(), 0),
                "ordering streams");
    const auto activity =
        std::make_shared<Activity>(Activity{description, cuda::record_event(stream_.get())});
    {
      // The first call between two ranks blocks the host until they have connected.
      const auto guard = watch_host(description);
      check_nccl(ncclGroupStart(), description);
      ncclResult_t status = ncclSuccess;
      for (size_t i = 0; i < count && status == ncclSuccess; ++i) status = call(i);
      const ncclResult_t ended = ncclGroupEnd();
      check_nccl(status == ncclSuccess ? ended : status, description);
    }
    activity->done = cuda::record_event(stream_.get());
    watchdog_->watch(activity);
    return Event([activity, compute] {
      cuda::check(cudaStreamWaitEvent(compute, activity->done.get(), 0), "ordering streams");
    });
  }

  std::shared_ptr<Group> host_;
  std::string name_;
  int world_rank_;
  int gpu_;
  std::shared_ptr<Watchdog> watchdog_;
  std::vector<int> members_;  // their ranks in the world
  cuda::OwnedStream stream_;
  ncclComm_t communicator_ = nullptr;  // absent in a group of one
};

class Nccl final : public NcclPlugin {
 public:
  std::string version() const override {
    return fmt::format("{}.{}.{}", number() / 10000, number() / 100 % 100, number() % 100);
  }

  std::unique_ptr<Group> connect(Group& host, int gpu, double timeout_seconds) const override {
    together(host, [&] {
      if (number() >= first_version_with_launch_order) return;
      throw InputError("NCCL is {}, and triax needs 2.26 or later", version());
    });
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/0);
    return std::make_unique<NcclGroup>(
        std::shared_ptr<Group>(&host, [](Group*) {}), "world", host.rank(), gpu,
        std::make_shared<Watchdog>(host.rank(), gpu, timeout_seconds));
  }

 private:
  static int number() {
    int value = 0;
    ncclGetVersion(&value);
    return value;
  }
};

}  // namespace
}  // namespace triax::runtime::nccl

TRIAX_EXPORT_PLUGIN(triax::runtime::nccl::Nccl)
