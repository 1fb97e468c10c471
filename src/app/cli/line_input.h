// The user's side of a dialogue. Rank 0 reads standard input, and all ranks get the same lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/comm/group.h"

namespace triax::app {

constexpr int64_t most_prompt_bytes = int64_t{64} << 20;

// All calls are collective.
class LineInput {
 public:
  // `instructions` are shown on a terminal.
  LineInput(runtime::Group& world, std::string_view instructions);

  // Valid UTF-8 that is not empty. A line that ends in a backslash goes on in the next. Nothing
  // once the input has ended.
  std::optional<std::string> next();

  // Tells the user why a turn got no answer. Input that is not typed ends there, with an
  // InputError, so that answers never slip out of line with their prompts.
  void decline(std::string_view cause) const;

 private:
  std::optional<std::string> read_line();
  void read_more();

  runtime::Group& world_;
  bool typed_;  // on a terminal
  std::string unread_;
  bool ended_ = false;
  int64_t line_number_ = 0;
};

// To standard output, at once.
void print_on_first_rank(const runtime::Group& world, std::string_view text);

}  // namespace triax::app
