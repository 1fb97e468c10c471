// Parses the command line, runs one command and turns failures into exit statuses.
#include <poll.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <exception>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "app/cli/command.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/terminal.h"
#include "base/version.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

constexpr int status_failed = 1;
constexpr int status_bad_input = 2;

void add_argument(CLI::App& parser, const Argument& argument) {
  const auto add = [&]<typename T>(T* value) {
    if constexpr (std::is_same_v<T, bool>) {
      return parser.add_flag(argument.name, *value, argument.help);
    } else if constexpr (std::is_same_v<T, Path> || std::is_same_v<T, std::optional<Path>>) {
      const auto set = [value](const std::string& text) { *value = expand_home(text); };
      return parser.add_option_function<std::string>(argument.name, set, argument.help);
    } else {
      return parser.add_option(argument.name, *value, argument.help);
    }
  };
  CLI::Option* option = std::visit(add, argument.value)->required(argument.required);
  // Otherwise a repeatable flag would swallow the positional arguments after it.
  if (argument.name.starts_with("--")) option->allow_extra_args(false);
}

// The first word of two. Commands may share it, and its summary is then all of theirs.
CLI::App* add_parent(CLI::App& root, const std::string& word, const std::string& summary) {
  for (CLI::App* known : root.get_subcommands({})) {
    if (known->get_name() != word) continue;
    return known->description(known->get_description() + ". " + summary);
  }
  return root.add_subcommand(word, summary)->require_subcommand(1);
}

CLI::App* add_command(CLI::App& root, const Command& command) {
  CLI::App* parent = &root;
  std::string name = command.name;
  if (const size_t space = name.find(' '); space != std::string::npos) {
    parent = add_parent(root, name.substr(0, space), command.summary);
    name.erase(0, space + 1);
  }
  CLI::App* parser = parent->add_subcommand(name, command.summary);
  parser->footer("Example:\n  " + command.example);
  for (const Argument& argument : command.arguments) add_argument(*parser, argument);
  return parser;
}

// Training ignores SIGPIPE, so it finds out only afterwards.
bool reader_has_left() {
  pollfd output{.fd = STDOUT_FILENO};
  return poll(&output, 1, 0) == 1 && (output.revents & POLLERR) != 0;
}

// Prints the help, the version or the mistake. The C++ streams would bypass the escaping.
int explain(const CLI::App& root, const CLI::ParseError& error) {
  std::ostringstream help;
  std::ostringstream mistake;
  const int status = root.exit(error, help, mistake);
  std::fputs(help.str().c_str(), stdout);
  std::fputs(mistake.str().c_str(), stderr);
  return status == 0 ? 0 : status_bad_input;
}

bool prints_json(const CLI::App& parser) {
  const CLI::Option* flag = parser.get_option_no_throw("--json");
  return flag != nullptr && flag->count() > 0;
}

int run_command_line(int argc, char** argv) {
  const bool launched = runtime::ranks_are_processes();
  escape_on_terminal(stderr, STDERR_FILENO, launched);
  const std::vector<Command> commands = all_commands();
  CLI::App root("From raw text to a trained language model.", "triax");
  root.set_version_flag("--version", "triax " TRIAX_VERSION);
  root.require_subcommand(0, 1);
  std::vector<CLI::App*> parsers;
  parsers.reserve(commands.size());
  for (const Command& command : commands) parsers.push_back(add_command(root, command));

  try {
    root.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return explain(root, error);
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!parsers[i]->parsed()) continue;
    if (!prints_json(*parsers[i])) escape_on_terminal(stdout, STDOUT_FILENO, launched);
    return commands[i].run();
  }
  note(root.help());
  return status_bad_input;
}

}  // namespace

std::vector<Command> all_commands() {
  return {curate_command(),        tokenizer_train_command(),
          tokenizer_add_command(), tokenize_command(),
          plan_command(),          train_command(),
          verify_command(),        eval_command(),
          generate_command(),      chat_command(),
          serve_command(),         study_bias_command(),
          study_hans_command(),    export_command(),
          inspect_command(),       compare_command(),
          report_command(),        doctor_command(),
          completion_command()};
}

}  // namespace triax::app

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_DFL);  // a reader that has had enough ends a command quietly
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit is then an error like a full disk
  try {
    const int status = triax::app::run_command_line(argc, argv);
    if (status == 0 && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) &&
        !triax::app::reader_has_left()) {
      throw triax::Error("cannot write the result to standard output");
    }
    return status;
  } catch (const std::exception& error) {
    triax::note(std::string("triax: ") + error.what());
    const bool bad_input = dynamic_cast<const triax::InputError*>(&error) != nullptr;
    return bad_input ? triax::app::status_bad_input : triax::app::status_failed;
  }
}
