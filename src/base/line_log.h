// A file that grows by whole lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptors.h"

namespace triax {

class LineLog {
 public:
  // Makes the file if need be, and drops a last line that a crash left unfinished.
  explicit LineLog(const Path& path);

  void append(std::string_view line);  // unbuffered; it adds the newline
  void truncate(int64_t bytes) { file_.truncate(bytes); }
  void sync() { file_.check(fdatasync(file_.descriptor) == 0); }

 private:
  WritableFile file_;
};

// The lines of `text` that end in a newline, without it.
std::vector<std::string_view> finished_lines(std::string_view text);

}  // namespace triax
