// Keeps a second job out of an output folder.
#pragma once

#include "base/lease.h"

namespace triax {

// One rank of a job holds it. It is a flock, which holds even while the job is suspended, and a
// lease, for file systems whose flock fails or does not reach other nodes.
class FolderLock {
 public:
  // Makes the folder if need be. Throws InputError, naming the holder, if another job has the lock.
  explicit FolderLock(const Path& folder);

 private:
  Descriptor descriptor_;
  Lease lease_;
};

}  // namespace triax
