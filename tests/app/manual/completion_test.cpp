// The completion scripts, each in its own shell.
#include "support/support.h"

namespace triax::testing {
namespace {

// `script` prints, one to a line, what the shell offers for the line in $LINE.
void expect_completions(const Path& shell, const std::string& script) {
  const TemporaryFolder folder;
  const auto completed = [&](const std::string& line) {
    return run_program({"env", "LINE=triax " + line, "HOME=" + folder.path().string(),
                        "TRIAX=" + triax_program().string(), shell, "-c", script},
                       folder.path())
        .out;
  };
  EXPECT_EQ(completed("tok"), "tokenize\ntokenizer\n");
  EXPECT_EQ(completed("--v"), "--version\n");
  EXPECT_EQ(completed("study "), "bias\nhans\n");
  EXPECT_EQ(completed("train run.toml --res"), "--resume-from\n");
  EXPECT_EQ(completed("tokenize --tok"), "--tokenizer\n");
  EXPECT_EQ(completed("tokenizer train --tok"), "");
  EXPECT_EQ(completed("tokenizer train --voc"), "--vocab-size\n");
  EXPECT_EQ(completed("train ru"), "");  // which leaves it to file names
}

TEST(Completion, Bash) {
  expect_completions("/bin/bash", R"(
      source <("$TRIAX" completion bash)
      read -ra COMP_WORDS <<<"${LINE}_"
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      COMP_WORDS[-1]=${COMP_WORDS[-1]%_}
      _triax
      printf '%s\n' "${COMPREPLY[@]}" | grep . | sort)");
}

// zsh completes only on a terminal, so its own functions are stood in for.
TEST(Completion, Zsh) {
  SKIP_WITHOUT("/usr/bin/zsh");
  expect_completions("/usr/bin/zsh", R"(
      compdef _files() { }
      compadd() { print -rl -- ${(M)@[2,-1]:#$PREFIX*} }
      source <("$TRIAX" completion zsh)
      words=("${(@s: :)LINE}")
      CURRENT=$#words PREFIX=$words[-1] _triax | grep . | sort)");
}

TEST(Completion, Fish) {
  SKIP_WITHOUT("/usr/bin/fish");
  expect_completions("/usr/bin/fish", R"(
      function triax; end
      $TRIAX completion fish | source
      complete -C $LINE | cut -f 1 | sort)");
}

}  // namespace
}  // namespace triax::testing
