// A library to preload, which kills the process in the rename that KILL_AT_RENAME counts to. Every
// step of a curation ends in a rename, so this reaches each state that a kill can leave.
#include <fcntl.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int rename(const char* from, const char* to) {
  static std::atomic<long> renames = 0;
  const char* fatal = std::getenv("KILL_AT_RENAME");
  if (fatal != nullptr && ++renames == std::strtol(fatal, nullptr, 10)) std::raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
