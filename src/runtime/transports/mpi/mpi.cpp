#include "runtime/transports/mpi/mpi.h"

#include <climits>
#include <cstdlib>
#include <optional>

#include "base/progress.h"
#include "runtime/transports/mpi/exit_status.h"
#include "runtime/transports/mpi/fabric.h"
#include "runtime/transports/mpi/launcher.h"
#include "runtime/transports/mpi/mpi_group.h"
#include "runtime/transports/mpi/progress_engine.h"

namespace triax::runtime {
namespace mpi {
namespace {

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
  if (launch.task == 0) {
    note(
        fmt::format("triax: the launcher started {} tasks, but MPI's job has {}; use the mpirun of "
                    "the MPI that triax was built with, or srun --mpi=pmix",
                    launch.tasks, mpi_size));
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
  if (launch && launch->tasks != control.size()) {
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
    const auto world = make_mpi_group(*fabric, *engine, fabric->world());
    if (mpi::share_of_cores(*world) >= 1) engine->allow_spinning();
    body(*world);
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
