#include "base/descriptors.h"

#include <fcntl.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/retry.h"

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

ReadableFile::ReadableFile(Path name)
    : path(std::move(name)),
      descriptor(retry_reading([this] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); })) {
  if (descriptor < 0) throw InputError("{}: cannot open: {}", path.string(), std::strerror(errno));
}

std::string_view ReadableFile::read(std::span<char> block) {
  size_t size = 0;
  while (size < block.size() && !at_end) {
    const ssize_t count =
        retry_reading([&] { return ::read(descriptor, &block[size], block.size() - size); });
    if (count < 0) throw InputError("{}: cannot read: {}", path.string(), std::strerror(errno));
    at_end = count == 0;
    size += count;
  }
  return {block.data(), size};
}

WritableFile::WritableFile(Path name, int flags)
    : path(std::move(name)), descriptor(open(path.c_str(), flags | O_CREAT | O_CLOEXEC, 0666)) {
  check(descriptor >= 0);
}

void WritableFile::check(bool succeeded) const {
  if (!succeeded) throw Error("{}: cannot write: {}", path.string(), std::strerror(errno));
}

}  // namespace triax
