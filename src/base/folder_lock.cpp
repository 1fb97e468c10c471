#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <string>

#include "base/error.h"
#include "base/progress.h"

namespace triax {
namespace {

// The lock file names its holder, for the message of a job that is refused. Locking works without
// that, so a full disk does not keep a job out.
bool sign_lock(int descriptor) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  const std::string holder = fmt::format("process {} on {}", getpid(), host);
  return ftruncate(descriptor, 0) == 0 && pwrite(descriptor, holder.data(), holder.size(), 0) > 0;
}

std::string lock_holder(int descriptor) {
  char text[256];
  const ssize_t count = pread(descriptor, text, sizeof text, 0);
  return count > 0 ? fmt::format(" ({})", std::string_view(text, count)) : "";
}

}  // namespace

FolderLock::FolderLock(const Path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error) throw InputError("{}: cannot make the folder: {}", folder.string(), error.message());

  // The file is never removed: two jobs could then lock two files of the same name.
  const Path path = folder / ".lock";
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw InputError("{}: cannot open: {}", path.string(), std::strerror(errno));

  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    sign_lock(descriptor_);
  } else if (errno == EWOULDBLOCK) {
    const std::string holder = lock_holder(descriptor_);
    close(descriptor_);
    throw InputError("{}: is in use by another job{}; wait for it, or choose another output",
                     folder.string(), holder);
  } else {
    // Some cluster file systems are mounted without locks.
    note(fmt::format("{}: cannot lock ({}), so a second job on this folder would not be refused",
                     path.string(), std::strerror(errno)));
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace triax
