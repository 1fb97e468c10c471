#include "runtime/transports/mpi/control.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "base/hash.h"
#include "base/progress.h"

namespace triax::runtime::mpi {
namespace {

// All ranks may ask at once, and each answer lists up to all ranks.
double answer_seconds(int ranks) { return 2 + 0.01 * ranks; }

std::string encode_activity(const Activity& activity) {
  std::string text = activity.operation + '\n';
  for (const int rank : activity.awaited) text += fmt::format("{} ", rank);
  return text;
}

Activity decode_activity(const std::string& text) {
  Activity activity;
  std::istringstream lines(text);
  std::getline(lines, activity.operation);
  for (int rank = 0; lines >> rank;) activity.awaited.push_back(rank);
  return activity;
}

// A probe may look before it lets MPI progress, so one miss does not show that nothing has come.
bool probe(MPI_Status& status) {
  int found = 0;
  for (int attempt = 0; attempt < 2 && found == 0; ++attempt) {
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
  }
  return found != 0;
}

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

Control::Control() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  answers_.assign(size_, {.answered = false});
}

void Control::poll(const std::function<Activity()>& own) {
  for (MPI_Status status; probe(status);) {
    const int peer = status.MPI_SOURCE;
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    std::string bytes(length, '\0');
    MPI_Recv(bytes.data(), length, MPI_CHAR, peer, status.MPI_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (status.MPI_TAG == question) send(peer, answer, encode_activity(own()));
    if (status.MPI_TAG == answer) answers_[peer] = decode_activity(bytes);
    if (status.MPI_TAG == failure) first_failed_ = std::min(peer, first_failed_.value_or(peer));
  }
  outgoing_.remove_if([](Outgoing& message) { return is_complete(message.request); });
}

bool Control::await(const std::function<bool()>& done, double seconds, const Activity& own) {
  for (const Stopwatch waited; !done();) {
    if (waited.seconds() > seconds) return false;
    poll([&] { return own; });
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

std::string Control::explain_stall(const Activity& own, double seconds) {
  answers_[rank_] = own;
  send_to_all(question);
  await([&] { return std::ranges::all_of(answers_, &Activity::answered); }, answer_seconds(size_),
        own);
  return describe_stall(rank_, seconds, answers_);
}

void Control::announce_failure() { send_to_all(failure); }

void Control::send(int peer, Tag tag, std::string bytes) {
  Outgoing& message = outgoing_.emplace_back(Outgoing{std::move(bytes)});
  MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_CHAR, peer, tag,
            MPI_COMM_WORLD, &message.request);
}

void Control::send_to_all(Tag tag) {
  for (int peer = 0; peer < size_; ++peer) {
    if (peer != rank_) send(peer, tag, {});
  }
}

Watchdog::Watchdog(const char* doing, double timeout_seconds) {
  // Starting many processes is slow, however short the timeout for communication is.
  const double seconds = std::clamp(timeout_seconds, 60.0, 1e9);
  thread_ = std::jthread([doing, seconds](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                           [] { return false; });
    if (stop.stop_requested()) return;
    note(fmt::format("triax: gave up after {:g} s of {}; some rank does not respond", seconds,
                     doing));
    std::_Exit(1);
  });
}

int agree_on_exit_status(Control& control, RankOutcome outcome, double timeout_seconds) {
  return ExitAgreement(control, std::move(outcome)).reach(timeout_seconds);
}

}  // namespace triax::runtime::mpi
