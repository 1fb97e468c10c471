#include "model/checkpoint/block_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/retry.h"

namespace triax::model {
namespace {

// fsync reports no progress, so files are synced after at most this many bytes.
constexpr int64_t bytes_per_sync = 128 * checksum_block_bytes;

// Only what is wrong with the file itself is damage: not permissions, a lack of descriptors or an
// I/O error, which says nothing of the bytes.
[[noreturn]] void fail_to_read(const Path& path) {
  const int cause = errno;
  if (cause == ENOENT) throw DamagedCheckpoint(path, "the file is missing");
  if (cause == EIO) {
    throw Error(
        "{}: cannot read: {}; try again, or move this checkpoint away to use the one before",
        path.string(), std::strerror(cause));
  }
  throw InputError("{}: cannot read: {}", path.string(), std::strerror(cause));
}

}  // namespace

BlockWriter::BlockWriter(Path path, Heartbeat heartbeat)
    : path_(std::move(path)),
      heartbeat_(std::move(heartbeat)),
      saved_{path_.filename().string()},
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail();
}

BlockWriter::~BlockWriter() {
  if (descriptor_ >= 0) close(descriptor_);
}

void BlockWriter::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, checksum_block_bytes - pending_.size());
    bytes.remove_prefix(part.size());
    if (part.size() == checksum_block_bytes) {
      write_block(part);
    } else if (pending_.append(part).size() == checksum_block_bytes) {
      write_block(pending_);
      pending_.clear();
    }
  }
}

SavedFile BlockWriter::finish() {
  if (!pending_.empty()) write_block(pending_);
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0) fail();
  heartbeat_();
  return std::move(saved_);
}

void BlockWriter::write_block(std::string_view block) {
  saved_.checksums.push_back(hash_bytes(block));
  saved_.bytes += std::ssize(block);
  if (!write_all(descriptor_, block)) fail();
  if (saved_.bytes % bytes_per_sync == 0 && fsync(descriptor_) != 0) fail();
  heartbeat_();
}

void BlockWriter::fail() const {
  throw Error("{}: cannot write: {}", path_.string(), std::strerror(errno));
}

BlockReader::BlockReader(const Path& folder, const SavedFile& saved, Heartbeat heartbeat)
    : path_(folder / saved.name), saved_(saved), heartbeat_(std::move(heartbeat)) {
  check_presence(folder, saved);
  descriptor_ = retry_reading([&] { return open(path_.c_str(), O_RDONLY | O_CLOEXEC); });
  if (descriptor_ < 0) fail_to_read(path_);
}

BlockReader::~BlockReader() { close(descriptor_); }

std::string_view BlockReader::read_some(Range bytes) {
  ensure(bytes.begin >= 0 && !bytes.empty() && bytes.end <= saved_.bytes,
         "a read stays inside its file");
  const int64_t index = bytes.begin / checksum_block_bytes;
  if (index != block_index_) read_block(index);
  return std::string_view(block_).substr(bytes.begin % checksum_block_bytes, bytes.size());
}

std::string BlockReader::read(Range bytes) {
  std::string all;
  while (std::ssize(all) < bytes.size())
    all += read_some({bytes.begin + std::ssize(all), bytes.end});
  return all;
}

void BlockReader::read_block(int64_t index) {
  const int64_t first = index * checksum_block_bytes;
  const int64_t size = std::min(checksum_block_bytes, saved_.bytes - first);
  block_index_ = -1;
  block_.resize(size);
  for (int64_t filled = 0; filled < size;) {
    const ssize_t count = retry_reading(
        [&] { return pread(descriptor_, &block_[filled], size - filled, first + filled); });
    if (count < 0) fail_to_read(path_);
    if (count == 0) throw DamagedCheckpoint(path_, "the file was cut short while it was read");
    filled += count;
  }
  if (hash_bytes(block_) != saved_.checksums[index]) {
    throw DamagedCheckpoint(
        path_, fmt::format("bytes {} to {} do not match their checksum", format_count(first),
                           format_count(first + size - 1)));
  }
  block_index_ = index;
  heartbeat_();
}

int64_t size_of_saved_file(const Path& path) {
  struct stat status{};
  if (retry_reading([&] { return stat(path.c_str(), &status); }) != 0) fail_to_read(path);
  if (!S_ISREG(status.st_mode)) throw DamagedCheckpoint(path, "it is not a regular file");
  return status.st_size;
}

void check_presence(const Path& folder, const SavedFile& saved) {
  const Path path = folder / saved.name;
  if (const int64_t size = size_of_saved_file(path); size != saved.bytes) {
    throw DamagedCheckpoint(path, fmt::format("it has {} bytes, and {} were saved",
                                              format_count(size), format_count(saved.bytes)));
  }
}

}  // namespace triax::model
