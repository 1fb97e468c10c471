// triax train, as users run it: its results, its layouts and its refusals.
#include <algorithm>
#include <cmath>

#include "app/cli/project.h"
#include "base/config.h"
#include "base/machine.h"
#include "base/text_tools.h"
#include "train/config/resume_settings.h"
#include "train/config/run_fields.h"
#include "train/config/run_file.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace runtime;
using namespace train;

TEST(Train, LearnsAndLogsEveryStep) {
  const Project project;
  const Outcome outcome = project.train("run", {"train.steps=60", "validation.every=25"});
  EXPECT_THAT(outcome.out, HasSubstr("run/checkpoints/step-60"));

  const std::vector<double> tokens = project.metric("run", "tokens");
  ASSERT_EQ(tokens.size(), 60);
  EXPECT_EQ(tokens[6], 7 * 2 * 16);
  EXPECT_EQ(tokens[7] - tokens[6], 5 * 16);
  EXPECT_EQ(tokens[59] - tokens[58], 8 * 16);
  const std::vector<double> lr = project.metric("run", "lr");
  EXPECT_DOUBLE_EQ(lr[2], 0.005);
  EXPECT_DOUBLE_EQ(lr[59], 0.001);
  EXPECT_GT(project.metric("run", "tokens_per_s")[0], 0);

  const auto validations = project.events("run", "validation");
  ASSERT_EQ(validations.size(), 4);  // before step 1, at 25 and 50, and after the last
  EXPECT_NEAR(std::stod(validations[0].at("/loss")), std::log(301), 0.3);
  const auto& last = validations.back();
  EXPECT_LT(std::stod(last.at("/loss")), 2.5);
  EXPECT_NEAR(
      std::stod(last.at("/loss")),
      0.6 * std::stod(last.at("/sources/large")) + 0.4 * std::stod(last.at("/sources/small")),
      1e-12);
  EXPECT_NEAR(Config::load(project / "run/config.toml")["model"]["init_std"].number(0),
              std::sqrt(1.0 / 96), 1e-15);
}

TEST(Train, TheResolvedConfigGivesTheSameRun) {
  const Project project;
  project.train("run", {"lr_schedule.kind=wsd", "spike_guard.window=5", "checkpoint.keep=2",
                        "model.family=llama", "model.kv_heads=1", "model.rope_theta=50",
                        "model.rope_scaling={factor=4, original_positions=24}"});
  const Outcome again = project.triax({"train", "run/config.toml", "--set", "output=again"});
  ASSERT_EQ(again.status, 0) << again.err;
  project.expect_same_run("again", "run");
  EXPECT_EQ(read_file(project / "again/config.toml"), read_file(project / "run/config.toml"));
}

TEST(Train, TheFamilySetsDefaults) {
  const Project project;
  project.train("run", {"model.family=llama", "train.steps=1"});
  for (const char* line : {"kv_heads = 4\n", "mlp_hidden = 96\n", "tie_embeddings = false\n",
                           "norm_eps = 1e-05\n", "rope_theta = 10000\n"}) {
    EXPECT_THAT(read_file(project / "run/config.toml"), HasSubstr(line));
  }
}

// A key that the resolved config lacked would also escape the comparison on a resume.
TEST(Train, TheResolvedConfigCanHoldEveryKey) {
  const Project project;
  std::string text = read_file(project / "run.toml");
  for (const std::string line : {"steps = 12\n", "warmup_steps = 6\n"})
    text.erase(text.find(line), line.size());
  project.write("run.toml", text);
  project.write("suite.toml", "tasks = [{ task = 'perplexity', data = 'small.jsonl' }]");
  project.train("a", {"model.family=llama", "model.rope_scaling={factor=2, original_positions=8}",
                      "evaluation.suite=suite.toml", "train.steps=1",
                      "lr_schedule={warmup_steps=1, decay_steps=1, kind='wsd'}",
                      "train.stop_after=1", "train.time_limit=99", "spike_guard.factor=2"});
  project.train("b",
                {"train.tokens=1", "lr_schedule={warmup_tokens=1, decay_tokens=1}",
                 "checkpoint={keep=1, keep_every=1}", "parallel.stage_layers=[4]", "model.from=a",
                 "lora.rank=1", "evaluation.tasks=[{task='perplexity', data='small.jsonl'}]"});
  project.train(
      "c", {"train.epochs=0.001", "model.family=gemma3_text", "model.window=4",
            "optimizer.kind=muon", "parallel.pipeline_schedule=interleaved", "model.experts=2",
            "model.expert_pattern=ED", "validation={sources=[{name='v', paths='tokens/small'}]}"});
  for (const std::string_view key : run_file_keys()) {
    if (key == "plan.stack") continue;  // training does not read it
    const size_t dot = key.find('.');
    const auto has_key = [&](const char* run) {
      const Config table = Config::load(project / run / "config.toml")[key.substr(0, dot)];
      const std::string_view rest = key.substr(dot + 1);
      return static_cast<bool>(dot == std::string::npos ? table
                                                        : table[rest.substr(0, rest.find('.'))]);
    };
    EXPECT_TRUE(has_key("a") || has_key("b") || has_key("c")) << key;
  }
}

TEST(Train, AKeyThatAStoredRunLacksCountsAsItsDefault) {
  const Project project;
  const auto settings = [&](const Words& overrides) {
    const auto find = [](const std::string& name, const Path& base, bool) { return base / name; };
    Words all = {"output=run", "precision=fp32"};
    all.insert(all.end(), overrides.begin(), overrides.end());
    const Job job = open_job(Config::load(project / "run.toml", all), {find});
    return ResumeSettings(job.config, *job.dataset);
  };
  StoredSettings stored = settings({}).stored();
  ASSERT_EQ(stored.erase("model.kv_heads") + stored.erase("optimizer.eps"), 2);
  EXPECT_TRUE(settings({}).changes_since(stored).empty());

  const auto changes = settings({"model.kv_heads=1", "optimizer.eps=0.5"}).changes_since(stored);
  ASSERT_EQ(changes.size(), 2);
  EXPECT_EQ(changes[0].before, stored.at("model.heads"));
  EXPECT_TRUE(changes[0].alters_shape);
  EXPECT_EQ(changes[1].describe(), "optimizer.eps: was 1e-08, is now 0.5");
  EXPECT_FALSE(changes[1].alters_shape);
}

TEST(Train, TheValidationLossDependsNeitherOnTheBatchNorOnTheLayout) {
  const Project project;
  const auto first_loss = [&](const std::string& output, Words settings) {
    settings.emplace_back("train.stop_after=1");
    project.train(output, settings);
    return std::stod(project.events(output, "validation").at(0).at("/loss"));
  };
  const double expected = first_loss("a", {"train.global_batch=2"});
  EXPECT_NEAR(first_loss("b", {"train.global_batch=6", "train.micro_batch=3"}), expected, 1e-5);
  EXPECT_NEAR(first_loss("c", {"parallel={tensor=2, pipeline=2, data=2, threads=1}"}), expected,
              1e-5);
}

TEST(Train, RefusesWeightsOnSomeSourcesOnlyAndOffersOnlyNearKeys) {
  const Project project;
  project.expect_refusal({"data.sources.1={name='small', paths='tokens/small'}"},
                         "give every source a weight");
  project.expect_refusal({"wandb_project=1"}, "unknown key wandb_project\n");
  project.expect_refusal({"model.dropuot=0"}, "did you mean model.dropout?");
  project.write("run.toml", replace_all(read_file(project / "run.toml"), "\n", "\r"));
  project.expect_refusal({}, "the lines end in CR alone");
}

TEST(Train, OpenMpBindingDoesNotHideCores) {
  const Project project;
  Words words = project.train_words("run", {"parallel={}", "train.steps=1"});
  words.insert(words.begin(), {"env", "OMP_PROC_BIND=true", "OMP_PLACES=cores"});
  EXPECT_THAT(run_program(words, project.path()).err,
              HasSubstr(", " + std::to_string(usable_cores()) + " thread"));
}

TEST(Train, AShortRampDoesNotShrinkTheMicroBatch) {
  const Project project;
  std::string text = read_file(project / "run.toml");
  project.write("run.toml", text.erase(text.find("micro_batch = 1"), 15));
  EXPECT_THAT(project.train("long", {"train.steps=1e4", "train.stop_after=1"}).err,
              HasSubstr("micro-batch 8"));
  EXPECT_THAT(project.train("short", {"train.stop_after=1"}).err, HasSubstr("micro-batch 2"));
}

TEST(Train, TheManualListsEveryKey) {
  const std::string manual = read_file(source_path("docs/run-file.md"));
  for (const std::string_view key : run_file_keys()) {
    const bool is_nested = std::ranges::count(key, '.') == 2;
    EXPECT_THAT(manual,
                HasSubstr("`" + std::string(key.substr(0, is_nested ? key.rfind('.') : 99)) + "`"));
  }
}

// After one step without clipping, the first moment is a tenth of the gradient.
Matrices first_gradients(const Project& project, const std::string& output, Words settings,
                         int processes) {
  settings.insert(settings.end(),
                  {"train.stop_after=1", "optimizer.clip_norm=0", "train.batch_ramp.start=7"});
  project.train(output, settings, processes);
  Matrices gradients = read_values(project / output);
  std::erase_if(gradients, [](const auto& entry) { return !entry.first.starts_with("moment1/"); });
  return gradients;
}

struct MpiCase {
  int processes;
  Words settings;
};

class UnderMpirun : public ::testing::TestWithParam<int> {};

TEST_P(UnderMpirun, MatchesOneRankGradientByGradient) {
  const MpiCase cases[] = {
      {8, {"parallel.tensor=2", "parallel.pipeline=2"}},
      {3, {"parallel.zero=0"}},
      {4, {"parallel.tensor=4"}},
      {3, {"parallel.pipeline=3", "parallel.pipeline_schedule=gpipe"}},
      {4, {"parallel.pipeline=2", "parallel.pipeline_schedule=interleaved", "parallel.zero=3"}},
      {8,
       {"parallel.tensor=2", "parallel.pipeline=2", "parallel.pipeline_schedule=zero-bubble",
        "parallel.zero=2", "parallel.sequence_parallel=true", "parallel.recompute=full"}}};
  const auto& [processes, settings] = cases[GetParam()];
  const Project project;
  expect_close_gradients(first_gradients(project, "mpi", settings, processes),
                         first_gradients(project, "one", {}, 0));
}

INSTANTIATE_TEST_SUITE_P(Layout, UnderMpirun, ::testing::Range(0, 6));

TEST(Train, ProcessesAndThreadsGiveEqualBits) {
  const Project project;
  const Words layout = {"parallel.tensor=2", "parallel.pipeline=2", "parallel.data=2",
                        "precision=bf16"};
  EXPECT_EQ(count_of(project.train("mpi", layout, 8).out, "step 12"), 1);
  project.train("threads", layout);
  project.expect_same_run("mpi", "threads");
}

TEST(Train, RefusesABadRunFile) {
  const Project project;
  const std::pair<Words, std::string> cases[] = {
      {{"model.hidden_size=64"}, "unknown key model.hidden_size; did you mean model.hidden?"},
      {{"model.heads=5"}, "model.heads = 5 does not divide hidden = 32"},
      {{"model.layers=0"}, "model.layers = 0 must be at least 1"},
      {{"model.vocab=300"}, "is below the tokenizer's 301 ids"},
      {{"model.max_positions=8"}, "is below train.sequence_length = 16"},
      {{"model.dropout=1"}, "must be below 1"},
      {{"model.family=t5"}, "must be gpt2, llama, mistral"},
      {{"model.num_key_value_heads=2"}, "did you mean model.kv_heads?"},
      {{"model.kv_heads=3"}, "model.kv_heads = 3 does not divide heads = 4"},
      {{"model.rope_theta=5e5"}, "applies only to families with rotary positions"},
      {{"model.family=llama", "model.hidden=28"}, "gives heads of 7 columns"},
      {{"model.family=llama", "model.rope_scaling.factor=8"}, "original_positions is required"},
      {{"model.family=llama",
        "model.rope_scaling={factor=8, original_positions=8, low_frequency=4}"},
       "below high_frequency = 4"},
      {{"device=tpu"}, "must be auto, cpu or cuda"},
      {{"precision=fp16"}, "must be auto, fp32, bf16 or int8"},
      {{"train.tokens=1e6"}, "and steps are both set"},
      {{"optimizer.betas=[0.9]"}, "must be two numbers"},
      {{"data.sources.1.name=large"}, "is used twice"},
      {{"data.sources.1.paths=nowhere"}, "nowhere"},
      {{"data.tokenizer=./nowhere"}, "nowhere"},
      {{"--resume-from", "nowhere"}, "nowhere"},
      {{"model.hidden=65536", "model.layers=64"}, "of memory on"},
  };
  for (const auto& [settings, message] : cases) project.expect_refusal(settings, message);
}

TEST(Train, RefusesALayoutThatDoesNotDivideTheModel) {
  const Project project;
  project.write("run.toml", read_file(project / "run.toml") + "tensor = 3\n");
  project.expect_refusal(
      {}, "run.toml:37: heads = 4 does not divide among tensor = 3 ranks; use tensor = 1, 2 or 4");
  const std::pair<Words, std::string> cases[] = {
      {{"parallel.pipeline=5"}, "use pipeline = 4 or less"},
      {{"parallel.pipeline=2", "parallel.pipeline_schedule=interleaved", "parallel.chunks=3"},
       "use chunks = 2"},
      {{"parallel.chunks=2"}, "needs pipeline_schedule = \"interleaved\""},
      {{"parallel.pipeline=2", "parallel.stage_layers=[1, 2]"}, "that add up to 4"},
      {{"parallel.sequence_parallel=true", "train.sequence_length=18"}, "use tensor = 1 or 2"},
      {{"parallel.data=5000"}, "use mpirun"},
  };
  for (auto [settings, message] : cases) {
    settings.emplace_back("parallel.tensor=4");
    project.expect_refusal(settings, message);
  }
  project.expect_refusal({"parallel.tensor=2"}, "need a multiple of 2 processes, but 3", 3);
  project.expect_refusal({"parallel.tensor=1", "parallel.data=4"}, "use data = 2", 2);
}

TEST(Train, RefusesDamagedOrForeignTokens) {
  const Project project;
  const std::string ids = read_file(project / "tokens/small.bin");
  project.write("tokens/small.bin", ids.substr(0, ids.size() - 2));
  project.expect_refusal({}, "small.bin");
  project.expect_refusal({}, "small.bin", 2);

  std::filesystem::remove(project / "tokens/small.json");
  project.write("tokens/small.bin", ids.substr(0, 100) + "\x2d\x01" + ids.substr(102));
  project.expect_refusal({}, "small.bin");
  project.write("tokens/small.bin", ids);
  EXPECT_THAT(project.train("megatron", {"train.steps=1"}).err, HasSubstr("note: "));

  project.triax({"tokenizer", "train", "large.jsonl", "--vocab-size", "300", "--output", "other"});
  project.expect_refusal({"data.tokenizer=other"}, "tokens/large");
}

TEST(Train, AGlobTakesPairsAndFoldersAlike) {
  const Project project;
  project.triax(
      {"tokenize", "large.jsonl", "--tokenizer", "tokenizer", "--output", "tokens/more/a"});
  const auto plan = [&](const std::string& output, const std::string& paths) {
    project.train(output, {"data.sources={name='all', paths=" + paths + "}", "train.steps=2"});
    return project.metric(output, "loss");
  };
  EXPECT_EQ(plan("glob", "'tokens/{more,small}'"), plan("list", "['tokens/more', 'tokens/small']"));
  EXPECT_EQ(plan("star", "'tokens/*'"),
            plan("all", "['tokens/large', 'tokens/more', 'tokens/small']"));
  project.expect_refusal({"data.sources.0.paths='tokens/{large,smal}'"}, "tokens/smal;");
}

TEST(Train, NeverWritesOverWhatIsNotARun) {
  for (const char* name : {"run", "run/config.toml", "run/metrics.jsonl"}) {
    const Project project;
    project.write(name, "mine\n");
    project.expect_refusal({}, "choose another output");
  }
}

TEST(Train, ProfilesEachOperationAndRank) {
  const Project project;
  const Outcome outcome = project.train("run", {"--profile", "parallel.tensor=2"});
  for (const char* row : {"attention", "wait: tensor ranks", "whole step", "GFLOP/s"}) {
    EXPECT_THAT(outcome.out, HasSubstr(row));
  }
  const std::string trace = read_file(project / "run/triax-profile.json");
  EXPECT_EQ(count_of(trace, "thread_name"), 2);
  EXPECT_GT(count_of(trace, R"("ph":"X","pid":0,"tid":1,)"), 1000);
  project.train("plain", {"parallel.tensor=2"});
  project.expect_same_run("run", "plain");
}

TEST(Generate, ContinuesInTheStyleOfTheText) {
  const Project project;
  project.train("run", {"train.steps=150", "train.micro_batch=8", "model.vocab=320"});
  const auto generate = [&](const Words& flags) {
    Words words = {"generate", "run", "--prompt", "LARGE 17 the old"};
    words.insert(words.end(), flags.begin(), flags.end());
    const Outcome outcome = project.triax(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  };
  const std::string greedy = generate({"--temperature", "0"});
  EXPECT_THAT(greedy, ::testing::MatchesRegex("LARGE 17 the old king [a-z ]+\\.\n"));
  EXPECT_EQ(generate({"--top-k", "1"}), greedy);
  EXPECT_EQ(generate({"--temperature", "0", "--tensor", "2", "--pipeline", "2"}), greedy);
  const std::string one_token = generate({"--temperature", "0", "--max-tokens", "1"});
  EXPECT_THAT(greedy, ::testing::StartsWith(one_token.substr(0, one_token.size() - 1)));
  EXPECT_LT(one_token.size(), greedy.size());

  // Nearly uniform: past the model's positions, and never one of its 19 rows without a token.
  const Words wild = {"--temperature", "100", "--max-tokens", "60"};
  EXPECT_EQ(generate(wild), generate(wild));
  EXPECT_NE(generate(wild),
            generate({"--temperature", "100", "--max-tokens", "60", "--seed", "5"}));
}

TEST(Generate, StopsAtTheTokenThatEndedTheTrainingDocuments) {
  const Project project;
  project.triax({"tokenize", "large.jsonl", "--tokenizer", "tokenizer", "--output", "tokens/large",
                 "--eod-token", "#", "--overwrite"});
  EXPECT_THAT(project.train("run", {"train.steps=100", "data.sources.1.weight=0"}).err,
              HasSubstr("different tokens"));
  EXPECT_THAT(project.triax({"generate", "run", "--prompt", "LARGE 17", "--top-k", "1"}).out,
              ::testing::MatchesRegex("LARGE 17[0-9a-z ]+\\.\n"));
}

TEST(Generate, RefusesWhatItCannotDo) {
  const Project project;
  project.train("run", {"train.steps=1"});
  const std::pair<Words, std::string> cases[] = {
      {{"generate", "tokens", "--prompt", "a"}, "checkpoint"},
      {{"generate", "run", "--prompt", std::string(17, '^')}, "has 17 tokens"},
      {{"generate", "run", "--prompt", "a", "--top-p", "0"}, "--top-p"},
      {{"generate", "run", "--prompt", "a", "--tensor", "3"}, "use tensor = 1, 2 or 4"},
      {{"generate", "run"}, "--prompt"}};
  for (const auto& [words, message] : cases) {
    const Outcome outcome = project.triax(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Tokenize, TakesAModelAsItsTokenizer) {
  const Project project;
  project.train("run", {"train.steps=1"});
  project.triax({"tokenize", "small.jsonl", "--tokenizer", "run", "--output", "again"});
  EXPECT_EQ(read_file(project / "again.json"), read_file(project / "tokens/small.json"));
}

}  // namespace
}  // namespace triax::testing
