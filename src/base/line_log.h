// A file that grows by whole lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax {

class LineLog {
 public:
  // Makes the file if need be, and drops a last line that a crash left unfinished.
  explicit LineLog(Path path);
  LineLog(const LineLog&) = delete;
  LineLog& operator=(const LineLog&) = delete;
  ~LineLog();

  void append(std::string_view line);  // unbuffered; it adds the newline
  void truncate(int64_t bytes);
  void sync();

 private:
  void check(bool succeeded) const;

  Path path_;
  int descriptor_;
};

// The lines of `text` that end in a newline, without it.
std::vector<std::string_view> finished_lines(std::string_view text);

}  // namespace triax
