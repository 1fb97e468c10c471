// The user's side of `triax generate --interactive`. Rank 0 reads standard input, and all ranks get
// the same turns.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::app {

class Dialogue {
 public:
  struct Turn {
    std::string text;
    bool continues = false;  // it starts with an earlier sample
  };

  explicit Dialogue(runtime::Group& world);

  // Collective. Nothing once the input has ended.
  std::optional<Turn> next();

  // The texts that the next turn may go on from.
  void remember(std::vector<std::string> samples) { samples_ = std::move(samples); }

  // Tells the user why a turn got no answer. Input that is not typed ends there, with an
  // InputError, so that answers never slip out of line with their prompts.
  void decline(std::string_view cause) const;

 private:
  std::optional<std::string> read_line();
  void read_more();
  std::optional<Turn> interpret(const std::string& line) const;

  runtime::Group& world_;
  bool typed_;  // on a terminal
  std::string unread_;
  bool ended_ = false;
  int64_t line_number_ = 0;
  std::vector<std::string> samples_;
};

}  // namespace triax::app
