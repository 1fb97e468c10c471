// Keeps a second job out of an output folder.
#pragma once

#include "base/files.h"

namespace triax {

// One rank of a job holds it. The kernel releases it when the process dies, so it is never stale.
class FolderLock {
 public:
  // Makes the folder if need be. Throws InputError, naming the holder, if another job has the lock.
  explicit FolderLock(const Path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_ = -1;
};

}  // namespace triax
