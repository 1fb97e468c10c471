#include "base/file_system.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace triax {

void fail_to_create(const std::string& message, std::error_code cause) {
  for (const int fault_of_disk : {ENOSPC, EDQUOT, EFBIG, EIO}) {
    if (cause.value() == fault_of_disk) throw Error(message);
  }
  throw InputError(message);
}

void make_folders(const Path& folder) {
  std::error_code error;
  if (create_directories(folder, error); !error) return;
  fail_to_create(fmt::format("{}: cannot make the folder: {}", folder.string(), error.message()),
                 error);
}

void copy_permissions(const Path& old, const Path& replacement) {
  struct stat status{};
  if (stat(old.c_str(), &status) != 0) return;
  // Only root can keep another user's ownership, but any member can keep the group.
  for (const uid_t owner : {status.st_uid, static_cast<uid_t>(-1)}) {
    if (chown(replacement.c_str(), owner, status.st_gid) == 0) break;
  }
  std::string acl(XATTR_SIZE_MAX, '\0');
  for (const char* name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    if (const ssize_t size = getxattr(old.c_str(), name, acl.data(), acl.size()); size > 0) {
      setxattr(replacement.c_str(), name, acl.data(), size, 0);
    } else {
      removexattr(replacement.c_str(), name);  // one that it inherited
    }
  }
  chmod(replacement.c_str(), status.st_mode & ALLPERMS);
}

Path partial_path(const Path& path) {
  return fmt::format("{}.partial-{}", path.string(), gettid());
}

std::vector<Path> find_partials(const Path& path) {
  const std::string start = path.filename().string() + ".partial-";
  std::vector<Path> partials;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path() / ".", ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name != start &&
        name.find_first_not_of("0123456789", start.size()) == std::string::npos) {
      partials.push_back(entry.path());
    }
  }
  return partials;
}

void remove_partials(const Path& path) {
  std::error_code ignored;
  for (const Path& partial : find_partials(path)) remove_all(partial, ignored);
}

}  // namespace triax
