// Notes and progress on standard error: a line that redraws itself on a terminal, and a plain line
// now and then in a log.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace triax {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Prints a whole line, over any live line. Safe from any thread.
void note(std::string_view line);

class LiveLine {
 public:
  LiveLine() = default;
  LiveLine(const LiveLine&) = delete;
  LiveLine& operator=(const LiveLine&) = delete;
  ~LiveLine();

  // Shows `text`, unless the last one is too recent.
  void show(std::string_view text);

 private:
  Stopwatch since_shown_;
  bool drawn_ = false;
};

// Progress through a number of bytes, for one thread. A total of 0 means that it is unknown.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total_bytes);

  void update(int64_t done_bytes, std::string_view detail = {});

 private:
  std::string label_;
  int64_t total_bytes_;
  Stopwatch elapsed_;
  LiveLine line_;
};

}  // namespace triax
