// What all commands share: how outputs are published, and what reaches a terminal.
#include "base/publication.h"
#include "project.h"

namespace triax::testing {
namespace {

struct PublishingCommand {
  std::string words;
  Path output;  // the first
};

// Runs a shell command in which $0 is triax, with a stored run in "run" and text in "a.txt".
class Outputs : public ::testing::Test {
 protected:
  Outputs() {
    copy(source_path("tests/app/cli/release-1/run"), folder_ / "run",
         std::filesystem::copy_options::recursive);
    folder_.write("a.txt", "Some words to read.");
  }

  Outcome shell(const std::string& command) const {
    return run_program({"bash", "-c", command, triax_program()}, folder_.path());
  }

  // What a terminal gets from both streams.
  std::string on_terminal(const std::string& command) const {
    return run_program({"python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])", "env",
                        "TERM=dumb", "bash", "-c", command, triax_program()},
                       folder_.path())
        .out;
  }

  TemporaryFolder folder_;
};

TEST_F(Outputs, EveryCommandIsLockedKeepsModesAndTidiesUp) {
  const std::vector<PublishingCommand> commands = {
      {"tokenize a.txt --tokenizer run --overwrite --output out/t", "out/t.bin"},
      {"tokenizer train a.txt --vocab-size 260 --overwrite --output out", "out/tokenizer.json"},
      {"eval run --task perplexity --data a.txt --overwrite --output out", "out/results.json"},
      {"report run --overwrite --output out/r.html", "out/r.html"},
      {"export run --output out/hf", "out/hf"}};
  for (const auto& [words, name] : commands) {
    SCOPED_TRACE(words);
    const Path output = folder_ / name;
    const Outcome limited =
        shell("set -o pipefail; (ulimit -f 0; exec $0 " + words + ") 2>&1 | cat");
    EXPECT_EQ(limited.status, 1);
    EXPECT_THAT(limited.out, HasSubstr("File too large"));
    EXPECT_FALSE(exists(folder_ / "out"));
    {
      const Publication first_job({output});
      const Outcome second = shell("$0 " + words);
      EXPECT_EQ(second.status, 2);
      EXPECT_THAT(second.err, HasSubstr("in use by another job"));
    }
    folder_.write(name.string() + ".partial-77", "");
    shell((name.has_extension() ? "touch " : "mkdir ") + name.string());
    permissions(output, std::filesystem::perms::owner_all);
    const Outcome outcome = shell("$0 " + words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(status(output).permissions(), std::filesystem::perms::owner_all);
    EXPECT_EQ(shell("ls -A out | grep -E '^[.]|partial'").out, "");
    remove_all(folder_ / "out");
  }
}

TEST_F(Outputs, TokenizeGoesOnAfterAnEarlierReleaseWasKilledBetweenItsRenames) {
  const std::string tokenize = "$0 tokenize a.txt --tokenizer run --output out/t";
  ASSERT_EQ(shell(tokenize).status, 0);
  rename(folder_ / "out/t.idx", folder_ / "out/t.idx.partial-77");
  EXPECT_EQ(shell(tokenize + " >&2 && ls -A out").out, "t.bin\nt.idx\nt.json\n");
}

TEST_F(Outputs, ControlCodesAreTextOnATerminalAndBytesInAPipe) {
  const std::string name = "\"é\033[2J\u009b\"";
  for (const std::string& words :
       {"inspect ./" + name, "doctor --" + name, "report run --output " + name}) {
    const std::string shown = on_terminal("$0 " + words);
    EXPECT_THAT(shown, HasSubstr("é\\x1b[2J\\u009b")) << words;
    EXPECT_EQ(shown.find('\033'), std::string::npos) << words;
    EXPECT_THAT(shell("$0 " + words + " 2>&1").out, HasSubstr("é\033[2J\u009b")) << words;
  }
  EXPECT_THAT(on_terminal("TERM=xterm $0 inspect ./" + name), HasSubstr("é\\x1b[2J\\u009b"));
  EXPECT_THAT(on_terminal("mv run \u009b; $0 eval \u009b --task perplexity --data a.txt --json"),
              HasSubstr("\"\u009b\""));
}

TEST(RunFolder, AFolderThatCannotBeMadeIsReportedWithItsCause) {
  const Project project;
  project.write("run/tensorboard", "in the way");
  EXPECT_THAT(project.try_train("run").err, HasSubstr("tensorboard: cannot make the folder: "));
}

}  // namespace
}  // namespace triax::testing
