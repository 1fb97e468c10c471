#include "runtime/transports/mpi/control.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <sstream>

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

}  // namespace triax::runtime::mpi
