// The side channel on which ranks ask what the others are doing, and tell of their failures.
#pragma once

#include <mpi.h>

#include <exception>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/comm/transport.h"

namespace triax::runtime::mpi {

inline bool is_complete(MPI_Request& request) {
  int complete = 0;
  MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  return complete != 0;
}

// For one thread at a time. It uses MPI_COMM_WORLD, which no group does.
class Control {
 public:
  Control();

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Reads what has come, and answers questions with `own`.
  void poll(const std::function<Activity()>& own);

  // Polls until `done`, or for at most `seconds`. Tells whether it is done.
  bool await(const std::function<bool()>& done, double seconds, const Activity& own);

  // Asks all ranks for their records, and gives the error for a wait that has lasted `seconds`.
  std::string explain_stall(const Activity& own, double seconds);

  void announce_failure();
  // The lowest of the other ranks that have announced one.
  std::optional<int> first_failed() const { return first_failed_; }

 private:
  enum Tag { question, answer, failure };

  struct Outgoing {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void send(int peer, Tag tag, std::string bytes);
  void send_to_all(Tag tag);

  int rank_ = 0;
  int size_ = 0;
  std::list<Outgoing> outgoing_;
  std::vector<Activity> answers_;
  std::optional<int> first_failed_;
};

// Gives a deadline to the few MPI calls that cannot be polled. If it is not destroyed in time, it
// prints what the process was `doing` and ends it with status 1.
class Watchdog {
 public:
  Watchdog(const char* doing, double timeout_seconds);

 private:
  std::jthread thread_;
};

constexpr int status_failed = 1;
constexpr int status_bad_input = 2;

// What this rank's work ended with.
struct RankOutcome {
  std::exception_ptr error;
  bool has_unfinished = false;  // communication, which rules out MPI_Finalize
  Activity activity;
};

// Collective. Prints the first failed rank's message and gives the job's status. If MPI cannot be
// finalised, it aborts the job with that status instead.
int agree_on_exit_status(Control& control, RankOutcome outcome, double timeout_seconds);

}  // namespace triax::runtime::mpi
