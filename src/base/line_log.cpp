#include "base/line_log.h"

#include <fcntl.h>

namespace triax {

LineLog::LineLog(const Path& path) : file_(path, O_WRONLY | O_APPEND) {
  const MappedFile content(path);
  truncate(static_cast<int64_t>(content.bytes().rfind('\n') + 1));
}

void LineLog::append(std::string_view line) {
  file_.check(write_all(file_.descriptor, std::string(line) + '\n'));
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
