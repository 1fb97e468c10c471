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

Descriptor open_lock_file(const Path& folder, const Path& path) {
  std::error_code error;
  create_directories(folder, error);
  if (error) throw InputError("{}: cannot make the folder: {}", folder.string(), error.message());

  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (file < 0) throw InputError("{}: cannot open: {}", path.string(), std::strerror(errno));
  return file;
}

}  // namespace

// The file is never removed: two jobs could then lock two files of the same name.
FolderLock::FolderLock(const Path& folder) : descriptor_(open_lock_file(folder, folder / ".lock")) {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    sign_lock(descriptor_);
  } else if (errno == EWOULDBLOCK) {
    throw InputError("{}: is in use by another job{}; wait for it, or choose another output",
                     folder.string(), lock_holder(descriptor_));
  } else {
    // Some cluster file systems are mounted without locks.
    const std::string cause = std::strerror(errno);
    note(fmt::format("{}: cannot lock ({}), so a second job on this folder would not be refused",
                     (folder / ".lock").string(), cause));
  }
}

}  // namespace triax
