#include "base/bus_error.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

namespace triax {
namespace {

struct WatchedMapping {
  const char* begin;
  std::string message;
};

// The handler may take the lock, since the thread that faults is reading a mapping and so does not
// hold it.
struct WatchedMappings {
  std::mutex mutex;
  std::map<const char*, WatchedMapping> by_end;
};

WatchedMappings& watched_mappings() {
  static auto* const mappings = new WatchedMappings;  // outlives every static MappedFile
  return *mappings;
}

void on_bus_error(int number, siginfo_t* fault, void* /*context*/) {
  if (fault->si_code > 0) {  // not sent by a process
    WatchedMappings& mappings = watched_mappings();
    const std::scoped_lock lock(mappings.mutex);
    const auto* address = static_cast<const char*>(fault->si_addr);
    const auto found = mappings.by_end.upper_bound(address);
    if (found != mappings.by_end.end() && found->second.begin <= address) {
      const std::string& message = found->second.message;
      std::ignore = write(STDERR_FILENO, message.data(), message.size());
      _exit(2);
    }
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void watch_mapping(std::string_view bytes, const std::string& file) {
  // Each time, since MPI's libraries install handlers of their own as they load.
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);

  WatchedMappings& mappings = watched_mappings();
  const std::scoped_lock lock(mappings.mutex);
  mappings.by_end[std::to_address(bytes.end())] = {
      std::to_address(bytes.begin()),
      fmt::format("{}triax: {}: was cut short while in use, or its disk cannot be read; restore "
                  "the file, and run the command again\n",
                  isatty(STDERR_FILENO) != 0 ? "\n" : "", file)};
}

void forget_mapping(std::string_view bytes) {
  WatchedMappings& mappings = watched_mappings();
  const std::scoped_lock lock(mappings.mutex);
  mappings.by_end.erase(bytes.data() + bytes.size());
}

}  // namespace triax
