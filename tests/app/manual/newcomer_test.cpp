// What a new user meets: installing, their own files, limits, and the shell.
#include <fmt/core.h>

#include <csignal>

#include "app/cli/project.h"

namespace triax::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

const Path arrow_plugin_file = Path(TRIAX_BINARY_DIR) / "lib/triax/libtriax_arrow.so";

class Newcomer : public ::testing::Test {
 protected:
  // With this triax on the PATH.
  Outcome shell(const std::string& script, const Path& program = triax_program()) const {
    return run_program({"bash", "-c", "PATH=$0:$PATH; set -e; " + script, program.parent_path()},
                       project_.path());
  }

  std::string output_of(const std::string& script, const Path& program = triax_program()) const {
    const Outcome outcome = shell(script, program);
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return outcome.out;
  }

  void write_tables() const {
    const Outcome outcome = run_program(
        {torch_python(), source_path("tests/app/manual/write_tables.py"), "large.jsonl"},
        project_.path());
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Project project_;
};

TEST_F(Newcomer, EveryKindOfTableGivesTheTokensOfItsJsonLines) {
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(arrow_plugin_file);
  write_tables();
  for (const char* name :
       {"snappy.parquet", "zstd.parquet", "nameless", "large.parquet", "bytes.parquet",
        "category.parquet", "stream.arrow", "file.arrow", "pandas.csv", "pandas.tsv.gz"}) {
    output_of(
        fmt::format("triax tokenize {} --tokenizer tokenizer --output again --overwrite; "
                    "cmp again.bin tokens/large.bin",
                    name));
  }
  EXPECT_THAT(shell("triax tokenize null.parquet --tokenizer tokenizer --output x").err,
              HasSubstr(R"(null.parquet:2: the field "text" is null)"));
  EXPECT_THAT(shell("head -c 999 zstd.parquet >cut.parquet; triax tokenize cut.parquet --tokenizer "
                    "tokenizer --output x")
                  .err,
              HasSubstr("cut.parquet:1: this is not whole Parquet"));
  EXPECT_THAT(shell("triax tokenize large.* --tokenizer tokenizer --output x").err,
              HasSubstr("counts twice"));
  EXPECT_THAT(
      shell("TRIAX_PLUGINS=. triax tokenize zstd.parquet --tokenizer tokenizer --output x").err,
      HasSubstr("built without Apache Arrow"));
}

TEST_F(Newcomer, CurationKeepsATablesColumnsAndEvaluationReadsOne) {
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(arrow_plugin_file);
  write_tables();
  project_.write("recipe.toml",
                 "output = 'corpus'\nsources = [{ name = 'a', paths = ['zstd.parquet'] }]");
  EXPECT_THAT(
      output_of("triax curate recipe.toml >&2; sed -n 2p corpus/a/*"),
      AllOf(
          HasSubstr(R"({"id":1,"text":"LARGE 1 )"),
          HasSubstr(
              R"("meta":{"tags":["a",null],"score":0.5,"good":true},"day":"2020-01-02","picture":"/9g=",)"
              R"("price":1.50,"half":0.5,"whole":2.0,"wait":"PT3S","at":"2020-01-02T03:04:05.000006"})")));
  project_.train("run");
  EXPECT_THAT(
      output_of("mkdir piqa; mv validation-* piqa; triax eval run --task piqa --data piqa --json"),
      HasSubstr(R"("examples": 2)"));
}

TEST_F(Newcomer, AnInstalledTriaxWorksOnItsOwn) {
  output_of(
      fmt::format("'{}' --install '{}' --prefix 'an installation'", TRIAX_CMAKE, TRIAX_BINARY_DIR));
  const Path program = project_ / "an installation/bin/triax";
  EXPECT_THAT(output_of("ldd an*/bin/triax; find an*/ -name '*.so' -exec ldd {} +"),
              Not(HasSubstr(TRIAX_BINARY_DIR)));
  project_.write("words.jsonl", R"({"text": "the cat sees the river"})");
  EXPECT_THAT(
      output_of("triax train run.toml; triax eval run --task lambada_openai --data words.jsonl; "
                "triax plan an*/share/triax/configs/gpt2-124m.toml --cluster h100; "
                "ls an*/share/triax/*; triax doctor",
                program),
      AllOf(HasSubstr("lambada_openai"), HasSubstr("124,439,808"), HasSubstr("selene.toml"),
            HasSubstr("piqa.toml"), HasSubstr("demo.toml")));
  EXPECT_EQ(output_of("source an*/share/bash-completion/completions/triax; complete -p triax"),
            "complete -o default -F _triax triax\n");
  output_of(
      "cd an*/share; triax completion bash | cmp - bash-completion/completions/triax; "
      "triax completion zsh | cmp - zsh/site-functions/_triax; "
      "triax completion fish | cmp - fish/vendor_completions.d/triax.fish");
}

// Each input would unpack to 10 GB.
TEST_F(Newcomer, InputPastALimitIsRefusedUnderCapsOnMemoryAndTime) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizers reserve more addresses than the cap";
#endif
  struct Bomb {
    const char* name;
    const char* start;
    char filling;
  };
  project_.train("run");
  for (const auto& [name, start, filling] : {Bomb{"line.jsonl", R"({"text": ")", 'a'},
                                             {"nest.json", "[{\"text\": ", '['},
                                             {"cell.csv", "text\n\"", 'a'},
                                             {"cells.csv", "text,id\n", ','},
                                             {"word.txt", "", '^'},
                                             {"page.html", "<html>", '<'},
                                             {"header.warc", "WARC/1.0\r\nX: ", 'a'}}) {
    project_.write("start", start);
    project_.write("block", std::string(10 << 20, filling));
    project_.write(
        "recipe.toml",
        fmt::format(
            "output = '{0}.out'\nstrict = true\nsources = [{{ name = 'a', paths = ['{0}.zst'] }}]",
            name));
    output_of(fmt::format(
        "zstd -qf start block; cat start.zst $(yes block.zst | head -1000) >{}.zst", name));
    Words commands = {"curate recipe.toml --threads 2"};
    if (start[0] != '<' && start[0] != 'W') {
      commands.push_back(
          fmt::format("tokenize {}.zst --tokenizer tokenizer --output x --threads 2", name));
    }
    if (start[0] == '{')
      commands.push_back(fmt::format("eval run --task piqa --data {}.zst", name));
    for (const std::string& command : commands) {
      const Outcome outcome = shell("ulimit -v 4000000 -t 30; triax " + command);
      EXPECT_EQ(outcome.status, 2) << name << ": " << command << "\n" << outcome.err;
      EXPECT_THAT(outcome.err, AllOf(HasSubstr(name), HasSubstr("limit")));
    }
  }
  project_.write("deep.toml", "a = " + std::string(500'000, '['));
  EXPECT_THAT(shell("triax train deep.toml").err,
              AllOf(HasSubstr("deep.toml:1"), HasSubstr("nested")));
}

TEST_F(Newcomer, AClosedPipeEndsACommandQuietly) {
  for (const std::string command : {"train run.toml", "generate run --prompt a", "--help"}) {
    const std::string closed = "trap '' PIPE; exec > >(true); wait $!; triax " + command;
    const Outcome outcome = shell(closed);
    EXPECT_THAT(outcome.err, Not(HasSubstr("triax:"))) << command;
    EXPECT_EQ(outcome.status, command.starts_with("train") ? 0 : 128 + SIGPIPE) << command;
  }
  EXPECT_THAT(shell("triax generate run --prompt a >/dev/full").err, HasSubstr("triax:"));
}

TEST_F(Newcomer, EscapeCodesGoOnlyToATerminalThatWantsThem) {
  const auto has_escapes = [&](const std::string& script) {
    return output_of("unset NO_COLOR; export TERM=xterm; rm -rf run; " + script).find('\033') !=
           std::string::npos;
  };
  const std::string on_terminal = "script -qec 'triax train run.toml' /dev/null </dev/null";
  EXPECT_TRUE(has_escapes(on_terminal));
  EXPECT_FALSE(has_escapes("NO_COLOR=1 " + on_terminal));
  EXPECT_FALSE(has_escapes("triax train run.toml 2>&1"));
  EXPECT_THAT(output_of("triax --version"), ::testing::StartsWith("triax 0."));
}

}  // namespace
}  // namespace triax::testing
