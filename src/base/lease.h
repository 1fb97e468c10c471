// Keeps a second job out on any file system, with or without locks.
#pragma once

#include <optional>
#include <string>
#include <thread>

#include "base/descriptors.h"

namespace triax {

struct LeaseTiming {
  double renewal_seconds = 2;
  double expiry_seconds = 30;
};

// A file that is created exclusively, names its holder, and is touched as long as it is held.
//
// The lease of a dead process on this machine is taken over at once, and that of another machine
// once it has expired. A process that finds its lease taken, as after a long suspension, exits.
class Lease {
 public:
  // Throws InputError, naming `subject` and the holder, if another job has the lease.
  Lease(Path file, Path subject, LeaseTiming timing = {});
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

 private:
  bool try_to_create();
  void remove_if_abandoned() const;
  bool is_lost() const;
  void renew_until(const std::stop_token& stop) const;

  Path file_;
  Path subject_;
  LeaseTiming timing_;
  std::optional<Descriptor> descriptor_;
  std::string text_;
  std::jthread renewer_;
};

std::string describe_this_process();  // "process N on HOST"

[[noreturn]] void refuse_second_job(const Path& subject, std::string_view holder);

}  // namespace triax
