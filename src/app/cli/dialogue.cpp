#include "app/cli/dialogue.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>

#include "base/error.h"
#include "base/progress.h"
#include "base/text_decoder.h"
#include "base/unicode.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

constexpr size_t most_line_bytes = size_t{64} << 20;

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

Dialogue::Dialogue(runtime::Group& world)
    : world_(world), typed_(!runtime::on_first_rank(world, [] {
                               return isatty(STDIN_FILENO) ? "yes" : "";
                             }).empty()) {
  if (!typed_ || world.rank() != 0) return;
  note(
      "Type a prompt; end a line with \\ to add another. /1 goes on from sample 1, and /1 TEXT "
      "adds "
      "your text first. Ctrl-D ends.");
}

// The ranks communicate every second, so that waiting for the user does not time out.
void Dialogue::read_more() {
  const std::string input = runtime::on_first_rank(world_, await_input);
  ended_ = input.empty();
  if (!ended_) unread_.append(input, 1);
  runtime::together(world_, [&] {
    if (unread_.size() > most_line_bytes) {
      throw InputError("standard input:{}: is longer than 64 MiB, which is the limit of a prompt",
                       line_number_ + 1);
    }
  });
}

std::optional<std::string> Dialogue::read_line() {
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

std::optional<Dialogue::Turn> Dialogue::next() {
  while (std::optional<std::string> text = read_line()) {
    while (text->ends_with('\\')) {
      text->back() = '\n';
      *text += read_line().value_or("");
    }
    if (text->empty()) continue;
    if (std::optional<Turn> turn = interpret(*text)) return turn;
  }
  return std::nullopt;
}

std::optional<Dialogue::Turn> Dialogue::interpret(const std::string& line) const {
  if (find_invalid_utf8(line)) {
    decline("the prompt is not UTF-8");
    return std::nullopt;
  }
  size_t number = 0;
  const char* const end = line.data() + line.size();
  const auto [rest, error] = std::from_chars(line.data() + 1, end, number);
  const bool chooses =
      line[0] == '/' && error == std::errc() && (rest == end || *rest == ' ' || *rest == '\n');
  if (!chooses) return Turn{line};
  if (number >= 1 && number <= samples_.size()) return Turn{samples_[number - 1] + rest, true};
  decline(fmt::format("there is no sample {}; the last answer had {}", number, samples_.size()));
  return std::nullopt;
}

void Dialogue::decline(std::string_view cause) const {
  if (!typed_) {
    runtime::together(world_,
                      [&] { throw InputError("standard input:{}: {}", line_number_, cause); });
  }
  if (world_.rank() == 0) note(cause);
}

}  // namespace triax::app
