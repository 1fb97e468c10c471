// triax completion: scripts with which shells complete the commands and their flags.
#include <fmt/ranges.h>

#include <map>
#include <memory>

#include "app/cli/command.h"
#include "base/error.h"

namespace triax::app {
namespace {

// What may follow each start of a command line, such as "", "study" or "study bias".
std::map<std::string, std::vector<std::string>> next_words() {
  std::map<std::string, std::vector<std::string>> words = {{"", {"--help", "--version"}}};
  for (const Command& command : all_commands()) {
    const size_t space = command.name.find(' ');
    const std::string first = command.name.substr(0, space);
    if (!words.contains(first)) words[""].push_back(first);
    if (space != std::string::npos) words[first].push_back(command.name.substr(space + 1));
    words[command.name].emplace_back("--help");
    for (const Argument& argument : command.arguments) {
      if (argument.name.starts_with("--")) words[command.name].push_back(argument.name);
    }
  }
  return words;
}

// Sets `offered` from the words so far, in `line`. bash and zsh both read it.
std::string choice_of_words() {
  std::string branches;
  for (const auto& [start, words] : next_words()) {  // a longer start comes later, and goes first
    branches.insert(0, fmt::format("    \"{}\"*) offered=\"{}\" ;;\n",
                                   start.empty() ? "" : start + " ", fmt::join(words, " ")));
  }
  return "  case $line in\n" + branches + "  esac\n";
}

// Where nothing is offered, the shell completes file names.
std::string bash_script() {
  return R"sh(_triax() {
  local line="${COMP_WORDS[*]:1:COMP_CWORD-1} " word=${COMP_WORDS[COMP_CWORD]} offered
)sh" + choice_of_words() +
         R"sh(  COMPREPLY=()
  [[ $word == -* || $offered != --help* || $line == " " ]] || return 0
  mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$word")
}
complete -o default -F _triax triax
)sh";
}

std::string zsh_script() {
  return R"sh(#compdef triax
_triax() {
  local line="${words[2,CURRENT-1]} " offered
)sh" + choice_of_words() +
         R"sh(  if [[ $PREFIX == -* || $offered != --help* || $line == " " ]]; then
    compadd -- ${=offered}
  else
    _files
  fi
}
if [[ $funcstack[1] == _triax ]]; then _triax; else compdef _triax triax; fi
)sh";
}

std::string fish_script() {
  std::string script = R"sh(function __triax_line_is
  set -l words (commandline -opc)[2..-1]
  string match -q -- $argv[1] "$(string join '' -- $words' ')"
end
)sh";
  for (const auto& [start, words] : next_words()) {
    for (const std::string& word : words) {
      const bool is_flag = word.starts_with("--");
      // Each word of the line ends in a space, so that "tokenize " does not match "tokenizer ".
      const std::string pattern =
          (start.empty() ? "" : start + " ") + (is_flag && !start.empty() ? "*" : "");
      script += fmt::format("complete -c triax -n '__triax_line_is \"{}\"' {}\n", pattern,
                            is_flag ? "-l " + word.substr(2) : "-f -a " + word);
    }
  }
  return script;
}

int print_completion(const std::string& shell) {
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    throw InputError("there is no completion for {}; use bash, zsh or fish", shell);
  }
  fmt::print("{}",
             shell == "bash" ? bash_script() : (shell == "zsh" ? zsh_script() : fish_script()));
  return 0;
}

}  // namespace

Command completion_command() {
  const auto shell = std::make_shared<std::string>();
  return {.name = "completion",
          .summary = "Print a script with which a shell completes commands and flags",
          .example = "source <(triax completion bash)",
          .arguments = {{"SHELL", shell.get(), "bash, zsh or fish", true}},
          .run = [shell] { return print_completion(*shell); }};
}

}  // namespace triax::app
