// Keeps a second job out of an output folder.
#pragma once

#include "base/descriptors.h"

namespace triax {

// One rank of a job holds it. The kernel releases it when the process dies, so it is never stale.
class FolderLock {
 public:
  // Makes the folder if need be. Throws InputError, naming the holder, if another job has the lock.
  explicit FolderLock(const Path& folder);

 private:
  Descriptor descriptor_;
};

}  // namespace triax
