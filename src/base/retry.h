// Reading through the passing faults of disks and network file systems.
#pragma once

#include <unistd.h>

#include <cerrno>

namespace triax {

// Gives the result of a system call that only reads. The call is repeated after an interruption,
// and a few times within a second after an I/O error. After a failure, errno has the cause.
template <typename Call>
auto retry_reading(const Call& call) {
  constexpr int most_retries = 3;
  for (int retries = 0;;) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno == EINTR) continue;
    if ((errno != EIO && errno != ESTALE) || retries == most_retries) return result;
    usleep(100'000U << retries++);
  }
}

}  // namespace triax
