// What `study bias` and `study hans` share: lists in flags, progress, and writing results.
#pragma once

#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "app/cli/command.h"
#include "base/error.h"
#include "eval/study/progress.h"
#include "runtime/comm/group.h"

namespace triax::app {

struct StudyFlags {
  std::optional<std::string> output;
  bool json = false;
  bool overwrite = false;
};

// The command's own `arguments`, then the flags above.
std::vector<Argument> with_study_arguments(StudyFlags& flags, std::vector<Argument> arguments);

// The items of a flag that may be repeated, and may hold several with commas between them.
std::vector<std::string> comma_separated(const std::vector<std::string>& values);

template <typename Number>
Number flag_number(std::string_view flag, const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  throw InputError("{}: \"{}\" is not a {}number", flag, text,
                   std::is_integral_v<Number> ? "whole " : "");
}

struct StudyReport {
  std::string tables;
  std::vector<std::string> files;  // their contents, the result's JSON first
};

// Refuses names that --output already has, without --overwrite.
void check_study_output(const StudyFlags& flags, const std::vector<std::string>& names);

// Collective. Every rank runs `work`, and the first shows its progress, prints its report and
// writes its files under `names`.
void run_study(const StudyFlags& flags, const std::vector<std::string>& names,
               runtime::Group& world,
               const std::function<StudyReport(const eval::ShowStage&)>& work);

}  // namespace triax::app
