// The two kinds of failure, which the command line turns into exit statuses 1 and 2.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace triax {

// The job failed: a full disk, a lost rank, a broken invariant.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}

  template <typename First, typename... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : Error(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

// The user's input is wrong. The message names the file, the place, the cause and what to do.
class InputError : public Error {
 public:
  using Error::Error;
};

// Guards an invariant of our own code, in every build type.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw Error("internal error, expected that {}", invariant);
}

}  // namespace triax
