#include "base/descriptors.h"

#include <unistd.h>

#include <cerrno>

namespace triax {

bool write_all(int descriptor, std::string_view bytes, std::optional<int64_t> offset) {
  while (!bytes.empty()) {
    const ssize_t count = offset ? pwrite(descriptor, bytes.data(), bytes.size(), *offset)
                                 : write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes.remove_prefix(count);
    if (offset) *offset += count;
  }
  return true;
}

}  // namespace triax
