// How a command describes its arguments. Only main.cpp sees CLI11, whose header is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"

namespace triax::app {

struct Argument {
  std::string name;  // "--flag", or a bare word for a positional argument
  // A bool is a switch. A positional vector takes all the words left; a flag's may be repeated.
  // A path has its leading "~/" expanded.
  std::variant<bool*, int64_t*, std::optional<int64_t>*, double*, std::optional<double>*,
               std::string*, std::optional<std::string>*, std::vector<std::string>*, Path*,
               std::optional<Path>*>
      value;
  std::string help;
  bool required = false;
};

struct Command {
  std::string name;  // one word, or two such as "tokenizer train"
  std::string summary;
  std::string example;
  std::vector<Argument> arguments;  // they point into state that `run` keeps alive
  std::function<int()> run;         // gives the exit status
};

Command curate_command();
Command tokenizer_train_command();
Command tokenizer_add_command();
Command tokenize_command();
Command plan_command();
Command train_command();
Command verify_command();
Command eval_command();
Command generate_command();
Command chat_command();
Command serve_command();
Command export_command();
Command study_bias_command();
Command study_hans_command();
Command inspect_command();
Command compare_command();
Command report_command();
Command doctor_command();
Command completion_command();

std::vector<Command> all_commands();

}  // namespace triax::app
