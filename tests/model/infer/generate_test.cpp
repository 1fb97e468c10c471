// triax generate as a user runs it, with a model that has learnt one rhyme.
#include <fmt/core.h>

#include "support/support.h"

namespace triax::testing {
namespace {

using Flags = std::vector<std::string>;

class Rhyme : public TemporaryFolder {
 public:
  Rhyme() {
    std::string text;
    for (int i = 0; i < 200; ++i) text += "{\"text\": \"one twö\\nbuckle my \\\"shoe\\\"\"}\n";
    write("text.jsonl", text);
    write("run.toml", R"(output = "run"
precision = "fp32"
model = { layers = 2, hidden = 32, heads = 2 }
data = { tokenizer = "tokenizer", sources = [{ name = "text", paths = ["tokens"] }] }
validation = { fraction = 0 }
train = { steps = 150, sequence_length = 32, global_batch = 4 }
optimizer = { lr = 1e-2 }
parallel = { threads = 1 })");
    for (const char* command :
         {"tokenizer train text.jsonl --vocab-size 257 --output tokenizer",
          "tokenize text.jsonl --tokenizer tokenizer --output tokens", "train run.toml"}) {
      const Outcome outcome = shell(fmt::format("\"$0\" {}", command));
      EXPECT_EQ(outcome.status, 0) << outcome.err;
    }
  }

  // Greedy, with `input` on standard input.
  Outcome generate(const Flags& flags, std::string_view input = "", int processes = 0) const {
    write("input", input);
    Flags words = processes > 0 ? mpirun(processes) : Flags();
    words.insert(words.begin(), {"sh", "-c", R"("$@" < input)", "sh"});
    words.insert(words.end(), {triax_program(), "generate", "run", "--temperature", "0"});
    words.insert(words.end(), flags.begin(), flags.end());
    return run_program(words, path());
  }

 private:
  Outcome shell(const std::string& command) const {
    return run_program({"sh", "-c", command, triax_program()}, path());
  }
};

TEST(GenerateCommand, StopsAndPrintsSeveralSamples) {
  const Rhyme rhyme;
  const std::string whole = "one twö\nbuckle my \"shoe\"\n";
  EXPECT_EQ(rhyme.generate({"--prompt", ""}).out, whole);
  EXPECT_EQ(rhyme.generate({"--prompt", "one t", "--stop", "y ", "--stop", "kle"}).out,
            "one twö\nbuc\n");
  EXPECT_EQ(rhyme.generate({"--prompt", "one t", "--max-tokens", "2"}).out, "one tw\uFFFD\n");
  EXPECT_EQ(rhyme.generate({"--prompt", "one t", "--samples", "2", "--data-parallel", "3"}).out,
            "--- sample 1 ---\n" + whole + "--- sample 2 ---\n" + whole);
  EXPECT_EQ(rhyme.generate({"--prompt", "twö\nbuckle my ", "--json", "--stop", "h"}).out,
            R"({"prompt":"twö\nbuckle my ","samples":[{"text":"\"s","tokens":[1,82,71],)"
            R"("ending":"stop_string"}]})"
            "\n");
  rhyme.write("prompt.txt", "\xef\xbb\xbfone twö\r\nbuck\r\n");
  EXPECT_EQ(rhyme.generate({"--prompt-file", "prompt.txt"}).out, whole);

  const std::pair<Flags, std::string> refused[] = {
      {{"--prompt", "a", "--stop", ""}, "--stop"},
      {{"--prompt", "a", "--samples", "0"}, "--samples"},
      {{"--prompt", "a", "--data-parallel", "5000"}, "5000 processes"},
      {{"--prompt", "a", "--pipeline", "3"}, "2 layers"},
      {{"--prompt-file", "absent.txt"}, "absent.txt"}};
  for (const auto& [flags, message] : refused) {
    const Outcome outcome = rhyme.generate(flags);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(GenerateCommand, TheModelsSamplingIsTheDefault) {
  const Rhyme rhyme;
  ASSERT_EQ(run_program({triax_program(), "export", "run", "--output", "hf"}, rhyme.path()).status,
            0);
  const auto sample = [&](std::string_view settings, Flags flags = {}) {
    rhyme.write("hf/generation_config.json", fmt::format("{{{}}}", settings));
    flags.insert(flags.begin(),
                 {triax_program(), "generate", "hf", "--prompt", "one", "--samples", "3"});
    const Outcome outcome = run_program(flags, rhyme.path());
    return outcome.err + outcome.out;
  };
  const std::string greedy = sample("", {"--temperature", "0"});
  const std::string hot = sample("", {"--temperature", "9"});
  EXPECT_NE(hot, greedy);
  EXPECT_EQ(sample(R"("temperature": 9)"), hot);
  EXPECT_EQ(sample(R"("temperature": 9, "do_sample": true)"),
            sample("", {"--temperature", "9", "--top-k", "50"}));
  for (const std::string limit :
       {R"("top_k": 1)", R"("top_p": 0)", R"("min_p": 1)", R"("do_sample": false)"}) {
    EXPECT_EQ(sample(R"("temperature": 9, )" + limit), greedy) << limit;
  }
  EXPECT_EQ(sample(R"("temperature": 9, "top_k": 1, "do_sample": false)", {"--top-k", "0"}), hot);
  EXPECT_NE(sample(R"("do_sample": false, "repetition_penalty": 1000)"), greedy);
  EXPECT_EQ(sample(R"("max_new_tokens": 2)"), sample("", {"--max-tokens", "2"}));
  EXPECT_THAT(sample(R"("num_beams": 4)"), HasSubstr("does not apply the model's num_beams"));
  EXPECT_THAT(sample(R"("top_p": 7)"), HasSubstr("generation_config.json: top_p = 7 is not"));
}

TEST(GenerateCommand, ConversesAloneAndAsMpiProcesses) {
  const Rhyme rhyme;
  const Flags flags = {"--interactive", "--max-tokens", "3"};
  const std::string input = "one t\r\n\n/1\none twö\\\nbuckle\n/1 \"s";
  const std::string answers =
      "one twö\none twö\nbu\none twö\nbuckle my\none twö\nbuckle my \"shoe\n";
  EXPECT_EQ(rhyme.generate(flags, input).out, answers);
  Flags split = flags;
  split.insert(split.end(), {"--pipeline", "2", "--tensor", "2"});
  EXPECT_EQ(rhyme.generate(split, input, 4).out, answers);
  EXPECT_EQ(rhyme
                .generate({"--prompt-file", "/dev/stdin", "--max-tokens", "3", "--tensor", "2"},
                          "one t\n", 2)
                .out,
            "one twö\n");

  const Outcome too_long = rhyme.generate(flags, "one t\n" + std::string(33, 'o') + "\none t\n");
  EXPECT_EQ(too_long.status, 2);
  EXPECT_EQ(too_long.out, "one twö\n");
  EXPECT_THAT(too_long.err, HasSubstr("standard input:2: the prompt has 33 tokens"));
  EXPECT_THAT(rhyme.generate(flags, "one\n/2\n").err, HasSubstr("there is no sample 2"));
}

}  // namespace
}  // namespace triax::testing
