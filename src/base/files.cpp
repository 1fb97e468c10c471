#include "base/files.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/bus_error.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/format.h"
#include "base/unicode.h"

namespace triax {
namespace {

void refuse_folder(const Path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) throw InputError("{}: is a folder, not a file", path.string());
}

std::string escape_glob(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("*?[]{}\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

}  // namespace

std::string read_file(const Path& path, int64_t limit) {
  refuse_folder(path);
  ReadableFile file(path);
  std::string bytes;
  char block[1 << 16];
  while (!file.at_end) {
    bytes += file.read(block);
    if (std::cmp_greater(bytes.size(), limit)) {
      throw InputError("{}: is larger than {}, the limit for this kind of file", path.string(),
                       format_bytes(limit));
    }
  }
  return bytes;
}

std::string read_text_file(const Path& path, int64_t limit) {
  TextDecoder decoder;
  std::string text(decoder.decode(read_file(path, limit)));
  if (decoder.is_inside_character() || decoder.met_lone_surrogate()) {
    throw InputError("{}: starts as UTF-16 but is damaged; save it as UTF-8", path.string());
  }
  return text;
}

Path expand_home(const Path& path) {
  const char* home = std::getenv("HOME");
  const std::string& text = path.native();
  if (home == nullptr || !(text == "~" || text.starts_with("~/"))) return path;
  return home + text.substr(1);
}

std::vector<Path> expand_glob(const Path& pattern) {
  const Path whole = expand_home(pattern);
  std::error_code ignored;
  if (exists(whole, ignored)) return {whole};

  Path prefix;
  Path escaped;
  for (const Path& part : whole) {
    prefix /= part;
    escaped /= exists(prefix, ignored) ? Path(escape_glob(part.native())) : part;
  }
  glob_t found{};
  glob(escaped.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool lies_within(const Path& path, const Path& folder) {
  std::error_code ignored;
  const Path relative = weakly_canonical(absolute(path), ignored)
                            .lexically_relative(weakly_canonical(absolute(folder), ignored));
  return !relative.empty() && *relative.begin() != "..";
}

void sync_folder(const Path& folder) {
  const ReadableFile handle(folder.empty() ? Path(".") : folder);
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (fsync(handle.descriptor) != 0 && errno != EINVAL) {
    throw Error("{}: cannot sync: {}", folder.string(), std::strerror(errno));
  }
}

MappedFile::MappedFile(const Path& path) {
  refuse_folder(path);
  const ReadableFile file(path);
  struct stat status{};
  if (fstat(file.descriptor, &status) == 0 && status.st_size == 0) return;
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.descriptor, 0);
  if (data == MAP_FAILED) {
    throw InputError("{}: cannot map: {}", path.string(), std::strerror(errno));
  }
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
  watch_mapping(bytes_, path.string());
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  forget_mapping(bytes_);
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release_pages() const {
  if (!bytes_.empty()) madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

AtomicFile::AtomicFile(Path path) : path_(std::move(path)), temporary_(partial_path(path_)) {
  std::error_code ignored;
  const bool replaces = is_regular_file(path_, ignored);
  descriptor_ =
      open(temporary_.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0) fail();
  if (replaces) copy_permissions(path_, temporary_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) { write_at(size_, bytes); }

void AtomicFile::write_at(int64_t offset, std::string_view bytes) {
  if (!write_all(descriptor_, bytes, offset)) fail();
  size_ = std::max<int64_t>(size_, offset + std::ssize(bytes));
}

std::string AtomicFile::read_at(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  if (pread(descriptor_, bytes.data(), count, offset) != count) fail();
  return bytes;
}

void AtomicFile::sync() {
  if (fsync(descriptor_) != 0) fail();
}

void AtomicFile::commit() {
  sync();
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
  sync_folder(path_.parent_path());
}

void AtomicFile::fail() const {
  throw Error("{}: cannot write: {}", path_.string(), std::strerror(errno));
}

void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace triax
