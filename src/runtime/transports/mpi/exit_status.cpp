#include "runtime/transports/mpi/exit_status.h"

#include <algorithm>
#include <cstdlib>

#include "base/hash.h"
#include "base/progress.h"

namespace triax::runtime::mpi {
namespace {

// A failed rank first waits quietly, since ranks often fail together. Then it tells the others,
// which get some time to unwind and remove their temporary files.
constexpr double quiet_seconds = 0.5;
constexpr double unwinding_seconds = 2.5;
// How much longer a rank leaves it to another to print the message and abort the job.
constexpr double fallback_seconds = 10;

struct RankStatus {
  int status = 0;
  bool has_message = false;  // of its own, unlike a rank that stopped for another
  bool has_unfinished = false;
  uint64_t message_hash = 0;
};

class ExitAgreement {
 public:
  ExitAgreement(Control& control, RankOutcome outcome)
      : control_(control), activity_(std::move(outcome.activity)), statuses_(control.size()) {
    own_.has_unfinished = outcome.has_unfinished;
    if (outcome.error) record(outcome.error);
    statuses_[control.rank()] = own_;
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, statuses_.data(), sizeof(RankStatus), MPI_BYTE,
                   MPI_COMM_WORLD, &request_);
  }

  int reach(double timeout_seconds) {
    if (own_.status == 0) await_slower_ranks(timeout_seconds);
    if (own_.has_message && !await_statuses(quiet_seconds)) control_.announce_failure();
    if (await_statuses(unwinding_seconds)) return decide();
    const bool is_first =
        own_.has_message && control_.rank() < control_.first_failed().value_or(control_.size());
    if (!is_first && await_statuses(fallback_seconds)) return decide();
    if (own_.has_message) print(false);
    abort_job(std::max(own_.status, status_failed));
  }

 private:
  void record(const std::exception_ptr& error) {
    own_.status = status_failed;
    try {
      std::rethrow_exception(error);
    } catch (const Stopped&) {
      return;
    } catch (const std::exception& thrown) {
      if (dynamic_cast<const InputError*>(&thrown) != nullptr) own_.status = status_bad_input;
      message_ = thrown.what();
    } catch (...) {
      message_ = "an unknown exception";
    }
    own_.has_message = true;
    own_.message_hash = hash_bytes(message_);
  }

  bool has_statuses() { return is_complete(request_) && !is_status_stale_; }

  bool await_statuses(double seconds) {
    return control_.await([&] { return has_statuses(); }, seconds, activity_);
  }

  void await_slower_ranks(double timeout_seconds) {
    activity_ = {.operation = "the end of the job"};
    for (int rank = 0; rank < control_.size(); ++rank) {
      if (rank != control_.rank()) activity_.awaited.push_back(rank);
    }
    const auto is_over = [&] { return has_statuses() || control_.first_failed(); };
    if (control_.await(is_over, timeout_seconds, activity_)) return;
    record(std::make_exception_ptr(Error(control_.explain_stall(activity_, timeout_seconds))));
    is_status_stale_ = true;
  }

  // Once every rank's status has arrived.
  int decide() {
    if (std::ranges::count(statuses_, 0, &RankStatus::status) == control_.size()) return 0;
    const auto first = std::ranges::find_if(statuses_, &RankStatus::has_message);
    const int status = first == statuses_.end() ? status_failed : first->status;
    const bool prints = first - statuses_.begin() == control_.rank();
    if (prints) {
      print(std::ranges::count(statuses_, own_.message_hash, &RankStatus::message_hash) ==
            control_.size());
    }
    if (first != statuses_.end() && std::ranges::none_of(statuses_, &RankStatus::has_unfinished)) {
      return status;
    }
    if (!prints) control_.await([] { return false; }, fallback_seconds, activity_);
    abort_job(status);
  }

  void print(bool is_unanimous) const {
    note(is_unanimous ? fmt::format("triax: {}", message_)
                      : fmt::format("triax: on rank {}: {}", control_.rank(), message_));
  }

  [[noreturn]] static void abort_job(int status) {
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

  Control& control_;
  Activity activity_;
  RankStatus own_;
  std::string message_;
  std::vector<RankStatus> statuses_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool is_status_stale_ = false;  // this rank failed after it had reported success
};

}  // namespace

int agree_on_exit_status(Control& control, RankOutcome outcome, double timeout_seconds) {
  return ExitAgreement(control, std::move(outcome)).reach(timeout_seconds);
}

}  // namespace triax::runtime::mpi
