#include "corpus/curate/work_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace triax::corpus::curate {
namespace {

constexpr size_t writer_buffer_bytes = size_t{1} << 16;

}  // namespace

WorkFile::WorkFile(Path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw Error("{}: cannot open: {}", path_.string(), std::strerror(errno));
  size_ = lseek(descriptor_, 0, SEEK_END);
}

WorkFile WorkFile::scratch(const Path& folder) {
  std::string name = folder / "scratch.partial-XXXXXX";
  Descriptor descriptor(mkostemp(name.data(), O_CLOEXEC));
  if (descriptor < 0) throw Error("{}: cannot write: {}", folder.string(), std::strerror(errno));
  unlink(name.c_str());
  return {folder, std::move(descriptor)};
}

void WorkFile::read(int64_t offset, int64_t count, void* bytes) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(bytes) + done, count - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw Error("{}: cannot read: {}", path_.string(), std::strerror(errno));
    if (got == 0) throw Error("{}: is cut off; start again with --overwrite", path_.string());
    done += got;
  }
}

void WorkFile::write(int64_t offset, std::string_view bytes) {
  if (!write_all(descriptor_, bytes, offset)) {
    throw Error("{}: cannot write: {}", path_.string(), std::strerror(errno));
  }
  size_ = std::max(size_, offset + std::ssize(bytes));
}

void FileWriter::write(std::string_view bytes) {
  size_ += std::ssize(bytes);
  if (buffer_.size() + bytes.size() < writer_buffer_bytes) {
    buffer_ += bytes;
  } else {
    write_through(bytes);
  }
}

void FileWriter::write_through(std::string_view bytes) {
  if (!file_) file_.emplace(path_);
  file_->write(buffer_);
  file_->write(bytes);
  buffer_.clear();
}

void FileWriter::commit() {
  write_through({});
  file_->commit();
}

void FileWriter::commit_unless_empty() {
  if (size_ > 0) commit();
}

}  // namespace triax::corpus::curate
