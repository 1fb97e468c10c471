// A lease file has three lines: the holder in words, its process table, and the path in /proc of
// its descriptor of the file.
#include "base/lease.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <mutex>

#include "base/error.h"
#include "base/file_system.h"
#include "base/line_log.h"
#include "base/progress.h"
#include "base/retry.h"

namespace triax {
namespace {

struct LeaseState {
  std::string text;
  int64_t renewed_seconds = 0;
  int64_t renewed_nanoseconds = 0;

  bool operator==(const LeaseState&) const = default;
};

Path takeover_of(const Path& lease) { return lease.string() + "-takeover"; }

// Nothing if there is no lease. Opening the file makes NFS fetch its attributes anew.
std::optional<LeaseState> read_lease(const Path& path) {
  const Descriptor file(
      retry_reading([&] { return open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC); }));
  if (file < 0 && errno == ENOENT) return std::nullopt;
  char text[1024];
  struct stat status{};
  const ssize_t size = file < 0 ? -1 : retry_reading([&] { return read(file, text, sizeof text); });
  if (size < 0 || fstat(file, &status) != 0) {
    throw Error("{}: cannot read: {}", path.string(), std::strerror(errno));
  }
  return LeaseState{std::string(text, size), status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

// Equal for processes that can see each other's descriptors in /proc. Empty if it is unknown.
std::string process_table() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code error;
  const Path pids = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  return boot.empty() || error ? "" : fmt::format("{} {} {}", boot, pids.string(), geteuid());
}

// Whether the holder has the file open, if this machine can tell. Neither a reused process id nor a
// copy of the folder passes for the holder.
std::optional<bool> is_open_in_holder(const Path& file,
                                      const std::vector<std::string_view>& lines) {
  if (lines.size() < 3 || lines[1].empty() || lines[1] != process_table()) return std::nullopt;
  struct stat held{};
  struct stat named{};
  if (stat(std::string(lines[2]).c_str(), &held) != 0) {
    if (errno == ENOENT) return false;
    // The descriptors of a zombie can be seen by root alone.
    std::string state;
    std::getline(std::ifstream(Path(lines[2]).parent_path().parent_path() / "stat"), state);
    return state.find(") Z ") != std::string::npos ? std::optional(false) : std::nullopt;
  }
  // Another device may be another mount of the same files.
  if (stat(file.c_str(), &named) != 0 || held.st_dev != named.st_dev) return std::nullopt;
  return held.st_ino == named.st_ino;
}

// Clocks may differ, so even a lease that looks expired is watched for a few renewals.
double seconds_to_watch(const LeaseState& state, const LeaseTiming& timing) {
  if (state.text.empty()) return timing.renewal_seconds;  // a holder signs it at once
  const auto age = static_cast<double>(std::time(nullptr) - state.renewed_seconds);
  return std::clamp(timing.expiry_seconds - age, 3 * timing.renewal_seconds, timing.expiry_seconds);
}

}  // namespace

std::string describe_this_process() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  return fmt::format("process {} on {}", getpid(), host);
}

void refuse_second_job(const Path& subject, std::string_view holder) {
  throw InputError("{}: is in use by another job{}; wait for it, or choose another output",
                   subject.string(), holder.empty() ? "" : fmt::format(" ({})", holder));
}

Lease::Lease(Path file, Path subject, LeaseTiming timing)
    : file_(std::move(file)), subject_(std::move(subject)), timing_(timing) {
  while (!try_to_create()) remove_if_abandoned();
  unlink(takeover_of(file_).c_str());  // of a job that was killed while it took over
  renewer_ = std::jthread([this](const std::stop_token& stop) { renew_until(stop); });
}

Lease::~Lease() {
  renewer_ = {};
  if (!is_lost()) unlink(file_.c_str());
}

bool Lease::try_to_create() {
  Descriptor file(open(file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file < 0 && errno == EEXIST) return false;
  std::error_code error(errno, std::generic_category());
  if (file >= 0) {
    const Path process = std::filesystem::read_symlink("/proc/self", error);
    text_ = fmt::format("{}\n{}\n/proc/{}/fd/{}\n", describe_this_process(), process_table(),
                        process.string(), static_cast<int>(file));
    fchmod(file, 0644);  // other users of a shared folder must be able to read it
    if (write_all(file, text_) && fdatasync(file) == 0) {
      descriptor_.emplace(std::move(file));
      return true;
    }
    error.assign(errno, std::generic_category());
    unlink(file_.c_str());
  }
  fail_to_create(fmt::format("{}: cannot write: {}", subject_.string(), error.message()), error);
}

void Lease::remove_if_abandoned() const {
  const std::optional<LeaseState> seen = read_lease(file_);
  if (!seen) return;
  const std::vector<std::string_view> lines = finished_lines(seen->text);
  const std::string_view holder = lines.empty() ? "" : lines[0];
  const std::optional<bool> is_alive = is_open_in_holder(file_, lines);
  if (is_alive.value_or(false)) refuse_second_job(subject_, holder);

  const double seconds = is_alive.has_value() ? 0 : seconds_to_watch(*seen, timing_);
  if (seconds > timing_.renewal_seconds) {
    note(fmt::format("{}: waiting up to {:.0f} s to see whether {} still uses it",
                     subject_.string(), seconds, holder));
  }
  for (const Stopwatch watched; watched.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::duration<double>(timing_.renewal_seconds / 10));
    const std::optional<LeaseState> now = read_lease(file_);
    if (!now || now->text != seen->text) return;
    if (now != seen) refuse_second_job(subject_, holder);
  }
  // Without this, one of two jobs that both found it abandoned could remove the other's new lease.
  const Lease takeover(takeover_of(file_), subject_, timing_);
  if (read_lease(file_) == seen && unlink(file_.c_str()) != 0) {
    throw InputError("{}: cannot remove: {}", file_.string(), std::strerror(errno));
  }
}

bool Lease::is_lost() const {
  try {
    const std::optional<LeaseState> state = read_lease(file_);
    return !state || state->text != text_;
  } catch (const Error&) {
    return false;  // a fault of the disk is for the job's own work to report
  }
}

void Lease::renew_until(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const std::chrono::duration<double> interval(timing_.renewal_seconds);
  while (!sleeper.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    futimens(*descriptor_, nullptr);
    if (!is_lost()) continue;
    // Unwinding would tidy up files that are now another job's.
    note(fmt::format("triax: {}: was removed or taken over by another job, so this one stops",
                     subject_.string()));
    std::_Exit(1);
  }
}

}  // namespace triax
