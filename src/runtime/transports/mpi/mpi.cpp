#include "runtime/transports/mpi/mpi.h"

#include <climits>
#include <cstdlib>
#include <map>
#include <optional>

#include "base/progress.h"
#include "runtime/comm/transport.h"
#include "runtime/transports/mpi/control.h"
#include "runtime/transports/mpi/fabric.h"
#include "runtime/transports/mpi/launcher.h"
#include "runtime/transports/mpi/progress_engine.h"

namespace triax::runtime {
namespace mpi {
namespace {

// Queues `transfer` behind the `latest` one on the same links, and makes it the latest.
std::shared_ptr<Transfer> enqueue(std::shared_ptr<Transfer> transfer,
                                  std::weak_ptr<Transfer>& latest) {
  transfer->after = latest.lock();
  latest = transfer;
  return transfer;
}

// Its calls become transfers for the process's progress engine.
class MpiGroup final : public Group {
 public:
  MpiGroup(Fabric& fabric, ProgressEngine& engine, const Connections& group)
      : fabric_(fabric), engine_(engine), group_(group) {}
  ~MpiGroup() override { engine_.abandon(group_); }

  int rank() const override { return group_.rank; }
  int size() const override { return group_.size(); }
  std::string node() const override { return fabric_.node(); }

  void run(const Collective& collective, Stream& stream) override {
    if (size() == 1) return;
    stream.synchronize();
    engine_.run(call_for(collective), &stream);
  }

  Event start(Collective collective, Stream& stream) override {
    if (size() == 1) return {};
    return launch(call_for(std::move(collective)), stream);
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    if (messages.empty()) return {};
    check_call(messages, *this);
    Call call{"an exchange", &group_};
    for (const Message& message : messages) {
      call.transfers.push_back(enqueue(make_message_transfer(group_, message),
                                       latest_message_[{message.peer, message.direction}]));
    }
    return launch(call, stream);
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    if (size() == 1) return {std::string(bytes)};
    const auto gather = std::make_shared<ByteGather>(group_, bytes);
    engine_.run({"a gathering of bytes", &group_, {gather}}, nullptr);
    return gather->take_result();
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    // This also waits for all ranks, so the blocking calls that follow are short.
    const std::vector<int> ranks = ranks_of_split(*this, color, key);
    const Connections* group = nullptr;
    engine_.run_blocking("forming a group",
                         [&] { group = &fabric_.split(group_, ranks, std::move(name)); });
    return std::make_unique<MpiGroup>(fabric_, engine_, *group);
  }

 private:
  Call call_for(Collective collective) {
    check_call(collective, *this);
    const char* operation = name_of(collective.kind);
    auto transfer = make_collective_transfer(group_, std::move(collective));
    return {operation, &group_, {enqueue(std::move(transfer), latest_collective_)}};
  }

  Event launch(const Call& call, Stream& stream) {
    stream.synchronize();
    engine_.start(call, stream);
    return make_event([&engine = engine_, call, &stream] { engine.wait(call, stream); },
                      [&engine = engine_, call] { engine.abandon(call); });
  }

  Fabric& fabric_;
  ProgressEngine& engine_;
  const Connections& group_;
  std::weak_ptr<Transfer> latest_collective_;
  std::map<std::pair<int, Message::Direction>, std::weak_ptr<Transfer>> latest_message_;
};

int64_t ranks_per_node() {
  const int64_t ranks = number_in_environment("TRIAX_MPI_RANKS_PER_NODE").value_or(INT_MAX);
  if (ranks < 1) throw InputError("TRIAX_MPI_RANKS_PER_NODE is {}; set it to 1 or more", ranks);
  return ranks;
}

// Open MPI 4 aborts in its start if it cannot talk to srun, and advises rebuilding Slurm. Some
// builds of it need no PMIx, so this is not a refusal.
void warn_without_pmix() {
#ifdef OPEN_MPI
  if (std::getenv("SLURM_STEP_ID") != nullptr && std::getenv("PMIX_RANK") == nullptr) {
    note("warning: srun offers no PMIx; if MPI fails to start, use srun --mpi=pmix");
  }
#endif
}

// Over TCP, Open MPI asks the receiver before it sends more than 64 KiB. The answer queues behind
// data going the other way, so the two directions take turns. This limit holds a whole slot.
void send_slots_eagerly() { setenv("OMPI_MCA_btl_tcp_eager_limit", "1114112", /*replace=*/0); }

void initialize(double timeout_seconds) {
  send_slots_eagerly();
  const Watchdog watchdog("starting MPI", timeout_seconds);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
}

void require_thread_support() {
  int provided = 0;
  MPI_Query_thread(&provided);
  if (provided < MPI_THREAD_SERIALIZED) {
    throw Error("this MPI lacks MPI_THREAD_SERIALIZED; use one that is built with thread support");
  }
}

// A launcher that MPI cannot talk to leaves each task a job of its own, so they cannot agree on
// which of them prints the error.
int refuse_launch(const Launch& launch, int mpi_size) {
  if (launch.task == 0 || !launch.tasks) {
    note(fmt::format(
        "triax: the launcher started {} tasks, but MPI's job has {}; use the mpirun of the MPI "
        "that triax was built with, or srun --mpi=pmix",
        launch.tasks ? std::to_string(*launch.tasks) : fmt::format("at least {}", launch.task + 1),
        mpi_size));
  }
  MPI_Finalize();
  return status_bad_input;
}

}  // namespace
}  // namespace mpi

std::string mpi_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
}

int run_mpi_rank(Device& device, double timeout_seconds,
                 const std::function<void(Group& world)>& body) {
  const std::optional<mpi::Launch> launch = mpi::find_launch();
  if (launch && launch->task == 0) mpi::warn_without_pmix();
  mpi::initialize(timeout_seconds);
  mpi::Control control;
  if (launch &&
      (launch->tasks ? launch->tasks != control.size() : launch->task >= control.size())) {
    return mpi::refuse_launch(*launch, control.size());
  }

  // These outlive a failure, since MPI may still be filling their buffers.
  std::optional<mpi::Fabric> fabric;
  std::optional<mpi::ProgressEngine> engine;
  mpi::RankOutcome outcome;
  try {
    mpi::require_thread_support();
    {
      const mpi::Watchdog watchdog("connecting the ranks", timeout_seconds);
      fabric.emplace(mpi::ranks_per_node());
    }
    engine.emplace(device, control, fabric->wakeup(), timeout_seconds);
    mpi::MpiGroup world(*fabric, *engine, fabric->world());
    if (mpi::share_of_cores(world) >= 1) engine->allow_spinning();
    body(world);
    engine->throw_if_failed();
  } catch (...) {
    outcome.error = std::current_exception();
  }
  if (engine) {
    engine->close();
    outcome.has_unfinished = engine->has_unfinished();
    outcome.activity = engine->activity();
  }
  const int status = agree_on_exit_status(control, std::move(outcome), timeout_seconds);

  const mpi::Watchdog watchdog("ending MPI", timeout_seconds);
  // A launcher kills all ranks when one exits with a failure, so the message must be out first.
  MPI_Barrier(MPI_COMM_WORLD);
  control.poll([] { return Activity(); });
  if (fabric) fabric->close();
  MPI_Finalize();
  return status;
}

}  // namespace triax::runtime
