// From conversations to a run with adapters, and what such a run keeps.
#include <fmt/core.h>

#include "app/cli/project.h"

namespace triax::testing {
namespace {

constexpr const char* plain_template =
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{{ 'a:' if add_generation_prompt }}";

// The run "base" is a model to start from, and run.toml then blends conversations with text.
class Finetune : public ::testing::Test {
 protected:
  void SetUp() override {
    project_.train("base", {"model.family=llama", "model.max_positions=64", "train.steps=2"});
    std::string lines;
    for (int i = 0; i < 200; ++i) {
      lines += fmt::format(R"({{"instruction": "{}{}", "output": "the cat"}})"
                           "\n",
                           i, std::string(i % 50 == 0 ? 40 : 0, 'x'));
    }
    project_.write("chat.jsonl", lines);
    project_.write("plain.jinja", plain_template);
    ASSERT_EQ(tokenize("chat.jsonl", {"--chat-template=plain.jinja"}).status, 0);
    project_.write("run.toml", R"(output = "run"
precision = "fp32"
model.from = "base"
data.sources = [{ name = "chat", paths = ["chat"], weight = 3 }, { name = "text", paths = ["tokens/large"], weight = 1 }]
validation = { fraction = 0.1, every = 4 }
train = { steps = 8, sequence_length = 32, global_batch = 4, micro_batch = 1 }
optimizer.lr = 0.01
parallel.threads = 1
)");
  }

  Outcome tokenize(const std::string& input, const Words& flags = {}) const {
    Words words = {"tokenize", input, "--chat", "--tokenizer=base", "--output=chat", "--overwrite"};
    words.insert(words.end(), flags.begin(), flags.end());
    return project_.triax(words);
  }

  std::string output_of(const std::string& script) const {
    const Outcome outcome = run_program(
        {"bash", "-c", "PATH=$0:$PATH; set -e; " + script, triax_program().parent_path()},
        project_.path());
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return outcome.out;
  }

  Project project_;
};

TEST_F(Finetune, TheTemplateTravelsWithTheRun) {
  const Outcome outcome = project_.train("run", {"train.steps=60"});
  EXPECT_THAT(outcome.err, HasSubstr("conversations as longer than sequence_length = 32"));
  remove(project_ / "plain.jinja");
  EXPECT_EQ(output_of("printf '7\\n8\\n' | triax chat run --temperature 0"), "the cat\nthe cat\n");
  EXPECT_EQ(output_of("echo 7 | triax chat run --temperature 0 --tensor 2 --pipeline 2"),
            "the cat\n");
  EXPECT_EQ(
      output_of(
          "seq 30 | triax chat run --temperature 0 --context 40 2>log | uniq; grep -qF oldest log"),
      "the cat\n");
  output_of("triax export run --output hf; triax export run --output run.gguf");
  EXPECT_EQ(read_file(project_ / "hf/chat_template.jinja"), plain_template);
  EXPECT_THAT(read_file(project_ / "run.gguf"), HasSubstr(plain_template));
  EXPECT_THAT(output_of("triax inspect run --step 1"),
              HasSubstr("<|endoftext|>a:⟦the cat<|endoftext|>⟧\n"));
}

TEST_F(Finetune, AdaptersResumeOnAnyLayoutWithoutTheirSource) {
  project_.train("whole", {"lora.rank=2"});
  project_.train("run", {"lora.rank=2", "train.stop_after=4"});
  project_.train("other",
                 {"lora.rank=2", "train.stop_after=4", "parallel={tensor=2, data=2, zero=3}"});
  rename(project_ / "base", project_ / "moved");
  project_.train("branch", {"lora.rank=2", "--resume-from=run"});
  project_.train("run", {"lora.rank=2", "parallel.pipeline=2"});
  project_.expect_same_run("run", "whole");
  project_.train("other", {"lora.rank=2"}, 2);
  EXPECT_NEAR(project_.metric("other", "loss").back(), project_.metric("whole", "loss").back(),
              1e-4);
  for (const auto& [name, values] : read_values(project_ / "run"))
    EXPECT_THAT(name, HasSubstr(".lora_"));

  output_of(
      "triax export whole --output a; mv whole/checkpoints/step-8 alone; rm -r run; triax export "
      "branch --output b; diff -r a b");
  EXPECT_THAT(project_.triax({"generate", "alone", "--prompt=a"}).err,
              HasSubstr("holds only adapters"));
  EXPECT_THAT(
      output_of(
          "triax export branch --format peft --output peft; mv peft p; triax export p --output c; "
          "cmp a/model.safetensors c/model.safetensors; triax inspect p"),
      HasSubstr("rank 2, alpha 4"));
}

TEST_F(Finetune, AdaptersStartAsTheBaseAndCostNoStateForIt) {
  project_.train("full", {"train.steps=1"});
  project_.train("run", {"lora={rank=2, targets=['q_proj', 'down_proj']}", "precision=bf16"});
  EXPECT_NEAR(project_.metric("run", "loss")[0], project_.metric("full", "loss")[0], 0.02);
  const Values base = read_values(project_ / "base");
  for (const auto& [name, values] : read_values(project_ / "run/checkpoints/base"))
    EXPECT_EQ(values, base.at(name));
  const auto gradients = [&](const char* flags) {
    const FlatJson plan =
        flatten_json(output_of(fmt::format("triax plan run.toml --cluster h100 --json {}", flags)));
    return std::stoll(plan.at("/memory/0/gradients"));
  };
  EXPECT_LT(10 * gradients("--set lora.rank=2"), gradients(""));
}

TEST_F(Finetune, RefusalsNameTheCause) {
  project_.expect_refusal({"lora.targets=['query']"},
                          R"(has "query", but a block of llama has only)");
  project_.expect_refusal({"lora.rank=2", "optimizer.kind=muon"}, "does not train adapters");
  project_.expect_refusal({"lora.rank=2", "model.vocab=400"}, "would never learn");
  project_.expect_refusal({"train.sequence_length=4"}, "the longest needs");
  project_.train("run", {"lora.rank=2", "train.stop_after=1"});
  project_.expect_refusal({"lora.rank=3", "--allow-changes"}, "lora.rank: was 2");

  project_.write("endless.jinja", "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}");
  project_.write("bad.jsonl", "{\"instruction\": \"a\", \"output\": \"b\"}\n{\"messages\": 1}\n");
  EXPECT_THAT(tokenize("chat.jsonl").err, HasSubstr("give one with --chat-template"));
  EXPECT_THAT(tokenize("chat.jsonl", {"--chat-template=endless.jinja"}).err,
              HasSubstr("could not learn to stop"));
  EXPECT_THAT(tokenize("bad.jsonl", {"--chat-template=run"}).err,
              HasSubstr("bad.jsonl:2: the messages are not a list"));
  for (const auto& [words, message] : std::vector<std::pair<Words, std::string>>{
           {{"tokenize", "chat.jsonl", "--tokenizer=base", "--output=x"}, "tokenize --chat"},
           {{"chat", "base"}, "has no chat template"},
           {{"serve", "base", "--host=0.0.0.0"}, "TRIAX_API_KEY"},
           {{"export", "base", "--format=peft", "--output=x"}, "has no adapters"},
           {{"export", "base", "--format=gguf", "--output=chat.jsonl"}, "already exists"}}) {
    const Outcome outcome = project_.triax(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Finetune, APromptAndCompletionOfTextNeedNoTemplate) {
  project_.write("pairs.csv", "prompt,completion\nsee <|endoftext|>, the cat\nno answer,\n");
  const Outcome outcome = tokenize("pairs.csv");
  EXPECT_THAT(outcome.err, HasSubstr("nothing to learn: 1"));
  project_.train("run", {"train.steps=1"});
  EXPECT_THAT(output_of("triax inspect run --step 1"),
              HasSubstr("see <|endoftext|>⟦ the cat<|endoftext|>⟧\n"));
}

}  // namespace
}  // namespace triax::testing
