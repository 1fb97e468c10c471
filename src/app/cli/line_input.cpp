#include "app/cli/line_input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/error.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

// Bytes after a "+"; only "+" if none came within a second; or nothing at the input's end.
std::string await_input() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, 1000) <= 0) return "+";
  std::string bytes(size_t{1} << 16, '+');
  const ssize_t count = read(STDIN_FILENO, &bytes[1], bytes.size() - 1);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return "+";
  return bytes.substr(0, count > 0 ? count + 1 : 0);
}

}  // namespace

LineInput::LineInput(runtime::Group& world, std::string_view instructions)
    : world_(world), typed_(!runtime::on_first_rank(world, [] {
                               return isatty(STDIN_FILENO) ? "yes" : "";
                             }).empty()) {
  if (typed_ && world.rank() == 0) note(instructions);
}

// The ranks communicate every second, so that waiting for the user does not time out.
void LineInput::read_more() {
  const std::string input = runtime::on_first_rank(world_, await_input);
  ended_ = input.empty();
  if (!ended_) unread_.append(input, 1);
  runtime::together(world_, [&] {
    if (std::ssize(unread_) > most_prompt_bytes) {
      throw InputError("standard input:{}: is longer than 64 MiB, which is the limit of a prompt",
                       line_number_ + 1);
    }
  });
}

std::optional<std::string> LineInput::read_line() {
  if (typed_ && world_.rank() == 0) std::fputs("> ", stderr);
  size_t end = unread_.find('\n');
  while (end == std::string::npos && !ended_) {
    const size_t searched = unread_.size();
    read_more();
    end = unread_.find('\n', searched);
  }
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, line.size() + 1);
  if (++line_number_ == 1 && line.starts_with(utf8_byte_order_mark)) {
    line.erase(0, utf8_byte_order_mark.size());
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::optional<std::string> LineInput::next() {
  while (std::optional<std::string> text = read_line()) {
    while (text->ends_with('\\')) {
      text->back() = '\n';
      *text += read_line().value_or("");
    }
    if (find_invalid_utf8(*text)) {
      decline("the prompt is not UTF-8");
    } else if (!text->empty()) {
      return text;
    }
  }
  return std::nullopt;
}

void LineInput::decline(std::string_view cause) const {
  if (!typed_) {
    runtime::together(world_,
                      [&] { throw InputError("standard input:{}: {}", line_number_, cause); });
  }
  if (world_.rank() == 0) note(cause);
}

void print_on_first_rank(const runtime::Group& world, std::string_view text) {
  if (world.rank() != 0) return;
  fmt::print("{}", text);
  std::fflush(stdout);
}

}  // namespace triax::app
