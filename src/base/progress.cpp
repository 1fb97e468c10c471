#include "base/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/descriptors.h"
#include "base/format.h"
#include "base/terminal.h"

namespace triax {
namespace {

constexpr const char* erase_line = "\r\033[K";
constexpr double terminal_interval = 0.1;  // seconds between lines
constexpr double log_interval = 10;

// triax uses no colours, so NO_COLOR turns off its other escape codes.
bool on_terminal() {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (no_color == nullptr || *no_color == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

// Goes past `stderr`, which would show our own escape code as text.
bool replace_live_line(std::string_view escaped) {
  return write_all(STDERR_FILENO, fmt::format("{}{}", erase_line, escaped));
}

}  // namespace

// One write, so that lines from different threads and ranks do not mix.
void note(std::string_view line) {
  const std::string text = fmt::format("{}\n", line);
  if (on_terminal()) {
    replace_live_line(escape_controls(text));
  } else {
    std::fwrite(text.data(), 1, text.size(), stderr);
  }
}

LiveLine::~LiveLine() {
  if (drawn_) replace_live_line("");
}

void LiveLine::show(std::string_view text) {
  const bool live = on_terminal();
  if (since_shown_.seconds() < (live ? terminal_interval : log_interval)) return;
  since_shown_ = {};
  if (!live) return note(text);
  // A line that wraps could not be erased.
  replace_live_line(escape_controls(text).substr(0, terminal_width() - 1));
  drawn_ = true;
}

ProgressBar::ProgressBar(std::string label, int64_t total_bytes)
    : label_(std::move(label)), total_bytes_(total_bytes) {}

void ProgressBar::update(int64_t done_bytes, std::string_view detail) {
  constexpr int width = 20;
  const double rate = static_cast<double>(done_bytes) / std::max(elapsed_.seconds(), 1e-9);
  std::string amount = format_bytes(done_bytes);
  if (total_bytes_ > 0) {
    const double share = std::min(1.0, static_cast<double>(done_bytes) / total_bytes_);
    const std::string bar(static_cast<size_t>(share * width), '#');
    amount = fmt::format("[{:<{}}] {}", bar, width, format_progress(share, elapsed_.seconds()));
  }
  line_.show(fmt::format("{} {}  {:.1f} MB/s  {}", label_, amount, rate / 1e6, detail));
}

}  // namespace triax
