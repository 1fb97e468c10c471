#include "base/line_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"

namespace triax {

LineLog::LineLog(Path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  check(descriptor_ >= 0);
  const MappedFile content(path_);
  truncate(static_cast<int64_t>(content.bytes().rfind('\n') + 1));
}

LineLog::~LineLog() { close(descriptor_); }

void LineLog::append(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  check(write_all(descriptor_, whole));
}

void LineLog::truncate(int64_t bytes) { check(ftruncate(descriptor_, bytes) == 0); }

void LineLog::sync() { check(fdatasync(descriptor_) == 0); }

void LineLog::check(bool succeeded) const {
  if (!succeeded) throw Error("{}: cannot write: {}", path_.string(), std::strerror(errno));
}

std::vector<std::string_view> finished_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return lines;
}

}  // namespace triax
