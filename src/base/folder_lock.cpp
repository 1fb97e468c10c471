#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "base/error.h"
#include "base/file_system.h"

namespace triax {
namespace {

// The lock file names its holder, for the message of a job that is refused.
bool sign_lock(int descriptor) {
  return ftruncate(descriptor, 0) == 0 && write_all(descriptor, describe_this_process(), 0);
}

std::string lock_holder(int descriptor) {
  std::string text(256, '\0');
  text.resize(std::max<ssize_t>(0, pread(descriptor, text.data(), text.size(), 0)));
  return text;
}

// The file is never removed: two jobs could then lock two files of the same name.
Descriptor flock_folder(const Path& folder) {
  make_folders(folder);
  const Path path = folder / ".lock";
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (file < 0) {
    const std::error_code error(errno, std::generic_category());
    fail_to_create(fmt::format("{}: cannot open: {}", path.string(), error.message()), error);
  }
  if (flock(file, LOCK_EX | LOCK_NB) == 0) {
    sign_lock(file);
  } else if (errno == EWOULDBLOCK) {
    refuse_second_job(folder, lock_holder(file));
  }
  return file;
}

}  // namespace

FolderLock::FolderLock(const Path& folder)
    : descriptor_(flock_folder(folder)), lease_(folder / ".lease", folder) {}

}  // namespace triax
