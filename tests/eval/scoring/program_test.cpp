// `triax eval` as users run it: on a tiny trained model, and on GPT-2 beside lm-evaluation-harness.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/line_log.h"
#include "base/version.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

Outcome run_triax(const Path& folder, const Words& words, Words launcher = {}) {
  launcher.push_back(triax_program());
  launcher.insert(launcher.end(), words.begin(), words.end());
  return run_program(launcher, folder);
}

std::vector<Json> read_lines(const Path& file) {
  const std::string text = read_file(file);
  std::vector<Json> lines;
  for (const std::string_view line : finished_lines(text)) lines.push_back(Json::parse(line));
  return lines;
}

// A model that has learnt what some animals say, and a task that asks.
class Farm : public TemporaryFolder {
 public:
  Farm() {
    const Words animals = {"cat", "dog", "cow", "owl", "pig"};
    const Words sounds = {"meow", "woof woof", "moo", "hoot", "oink oink"};
    std::string text;
    std::string quiz = "animal,a,b,label\n";
    for (int i = 0; i < 5; ++i) {
      text += fmt::format("{{\"text\": \"the {} says {}\"}}\n", animals[i], sounds[i]);
      quiz += fmt::format("{},{},{},{}\n", animals[i], sounds[(i + i % 2) % 5],
                          sounds[(i + 1 - i % 2) % 5], i % 2);
    }
    std::string corpus;
    for (int i = 0; i < 100; ++i) corpus += text;
    write("corpus.jsonl", corpus);
    write("quiz.csv", quiz);
    write("quiz.toml", "prompt = 'the {animal} says'\nchoices = ['{a}', '{b}']\n");
    write("suite.toml", R"(tasks = [
      { task = "quiz.toml", data = "quiz.csv" },
      { task = "quiz.toml", data = "quiz.csv", shots = 4 },
      { task = "perplexity", data = "corpus.jsonl", limit = 7, max_length = 3 },
      { task = "perplexity", name = "tokens", data = "tokens", limit = 7, max_length = 3 }])");
    write("run.toml", R"(output = "run"
      precision = "fp32"
      model = { layers = 2, hidden = 32, heads = 4 }
      data = { tokenizer = "tokenizer", sources = [{ name = "farm", paths = ["tokens"] }], document_mask = true }
      train = { steps = 150, sequence_length = 16, global_batch = 4 }
      optimizer = { lr = 0.01 }
      parallel = { threads = 1 })");
    succeed({"tokenizer", "train", "corpus.jsonl", "--vocab-size", "280", "--output", "tokenizer"});
    succeed({"tokenize", "corpus.jsonl", "--tokenizer", "tokenizer", "--output", "tokens"});
    succeed({"train", "run.toml"});
  }

  std::string succeed(const Words& words, const Words& launcher = {}) const {
    const Outcome outcome = run_triax(path(), words, launcher);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  // Every log-probability that a run of the suite wrote.
  std::vector<double> scores(const std::string& output) const {
    std::vector<double> all;
    for (const std::string name : {"quiz", "quiz-4shot", "perplexity", "tokens"}) {
      for (const Json& line : read_lines(path() / output / (name + ".examples.jsonl"))) {
        for (const Json& scored : line.value("candidates", Json::array({line}))) {
          all.push_back(scored["log_probability"]);
        }
      }
    }
    return all;
  }
};

TEST(Program, ReportsASuiteAndWritesEachExample) {
  const Farm farm;
  const Words words = {"eval", "run", "--suite", "suite.toml", "--output", "out"};
  EXPECT_THAT(farm.succeed(words),
              ::testing::ContainsRegex("\nquiz +acc +1.0000 +0.0000 +0 +5 +0\n"));
  const Json report = Json::parse(read_file(farm / "out/results.json"));
  EXPECT_EQ(report["model"], "run");
  EXPECT_EQ(report["step"], 150);
  EXPECT_EQ(report["context_length"], 16);
  EXPECT_EQ(report["precision"], "fp32");
  EXPECT_EQ(report["triax_version"], TRIAX_VERSION);
  EXPECT_EQ(report["weights_hash"].get<std::string>().size(), 16);
  const Json& results = report["results"];
  EXPECT_EQ(results[0]["max_length"], 16);
  EXPECT_EQ(results[2]["max_length"], 3);
  EXPECT_EQ(results[1]["shots_hash"], results[0]["data_hash"]);
  EXPECT_NE(results[2]["data_hash"], results[0]["data_hash"]);
  EXPECT_EQ(results[2]["data_hash"], results[3]["data_hash"]);
  EXPECT_EQ(results[1]["shots"], 4);
  EXPECT_EQ(results[1]["truncated"], 5);
  EXPECT_EQ(results[2]["examples"], 7);
  EXPECT_EQ(results[2]["bits_per_byte"], results[3]["bits_per_byte"]);
  const Json second = read_lines(farm / "out/quiz.examples.jsonl").at(1);
  EXPECT_EQ(second["label"], 1);
  EXPECT_EQ(second["candidates"][1]["context"], "the dog says");
  EXPECT_EQ(second["candidates"][1]["continuation"], " woof woof");

  const Json alone = Json::parse(
      farm.succeed({"eval", "run", "--task", "quiz.toml", "--data", "quiz.csv", "--json"}));
  EXPECT_EQ(alone["results"], Json::array({results[0]}));
  EXPECT_THAT(run_triax(farm.path(), words).err, HasSubstr("results.json: already exists"));
  const Outcome too_long = run_triax(farm.path(), {"eval", "run", "--suite", "suite.toml",
                                                   "--max-length", "17", "--output", "new"});
  EXPECT_THAT(too_long.err, HasSubstr("more than the model's 16 positions"));
  EXPECT_FALSE(exists(farm / "new"));
}

TEST(Program, GivesTheSameScoresOnEveryLayout) {
  const Farm farm;
  const auto scores = [&](const Words& layout, const Words& launcher = {}) {
    Words words = {"eval",   "run",      "--suite", "suite.toml",
                   "--json", "--output", "out",     "--overwrite"};
    words.insert(words.end(), layout.begin(), layout.end());
    const std::string printed = farm.succeed(words, launcher);
    EXPECT_EQ(printed, read_file(farm / "out/results.json"));
    return farm.scores("out");
  };
  const std::vector<double> expected = scores({});
  ASSERT_EQ(expected.size(), 34);
  const auto near = ::testing::Pointwise(::testing::DoubleNear(1e-4), expected);
  EXPECT_THAT(scores({"--tensor", "2"}), near);
  EXPECT_THAT(scores({"--data-parallel", "3"}), near);
  EXPECT_THAT(scores({"--tensor", "2", "--pipeline", "2", "--data-parallel", "2"}), near);
  EXPECT_THAT(scores({"--pipeline", "2"}, mpirun(4)), near);
}

TEST(Program, RefusesBadInputBeforeItLooksForTheModel) {
  const TemporaryFolder folder;
  folder.write("a.csv", "goal,sol1,sol2,label\ng,a,b,0\nh,a,b,1\n");
  folder.write("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}\n");
  folder.write("twice.toml", "tasks = [{task='piqa', data='a.csv'}, {task='piqa', data='a.csv'}]");
  const std::vector<std::pair<Words, std::string>> faults = {
      {{}, "give --task and --data, or --suite"},
      {{"--task", "perplexity"}, "--task needs --data"},
      {{"--task", "piqa", "--data", "b.csv"}, "b.csv: no such file"},
      {{"--task", "boolq", "--data", "a.csv"}, "a.csv:2: the record has no field \"passage\""},
      {{"--task", "piqa", "--data", "a.csv", "--shots", "2"}, "use at most 1"},
      {{"--task", "piqa", "--data", "a.csv", "--shots", "-1"}, "--shots must be 0 or more"},
      {{"--task", "piqa", "--data", "a.csv", "--limit", "0"}, "--limit must be at least 1"},
      {{"--task", "piqa", "--data", "a.csv", "--set", "promt=x"}, "did you mean prompt?"},
      {{"--task", "piqa", "--data", "a.csv", "--output", "a.csv/x"}, "cannot write into it"},
      {{"--task", "perplexity", "--data", "a.jsonl"}, "a.jsonl:2: the record has no field"},
      {{"--task", "perplexity", "--data", "a.jsonl", "--shots", "1"}, "--shots has no meaning"},
      {{"--suite", "twice.toml"}, "give one a name"},
      {{"--suite", "twice.toml", "--shots", "1"}, "--set tasks.0.shots=5"}};
  for (const auto& [flags, message] : faults) {
    Words words = {"eval", "./no-model"};
    words.insert(words.end(), flags.begin(), flags.end());
    const Outcome outcome = run_triax(folder.path(), words);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Program, Gpt2KeepsItsPerplexityInInt8) {
  const Path text = shared_path("text/tinyshakespeare/input.txt");
  SKIP_WITHOUT(text);
  const Path model = hub_model("openai-community/gpt2");
  SKIP_WITHOUT(model);
  const TemporaryFolder folder;
  // On a third as much, the order of roundings alone moves the ratio by 0.3%.
  folder.write("text.txt", read_file(text).substr(0, 60000));
  const auto perplexity = [&](const std::string& precision) {
    const Outcome outcome =
        run_triax(folder.path(), {"eval", model, "--task", "perplexity", "--data", "text.txt",
                                  "--precision", precision, "--output", precision});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json::parse(
               read_file(folder / precision / "results.json"))["results"][0]["token_perplexity"]
        .get<double>();
  };
  EXPECT_NEAR(perplexity("int8") / perplexity("fp32"), 1, 0.005);
}

// The short maximum length keeps this quick, and has both programs truncate and roll windows.
// PyTorch's fp32 softmax is off by some 2e-5 a token, always the same way.
TEST(Program, GeneratesAnswersAndPromptsInBatchesOnAnyLayout) {
  const Farm farm;
  farm.write("say.toml", R"(prompt = "the {pet.kind|strip} says"
    answers_field = "sounds"
    group_by = "home"
    [generate]
    max_tokens = 9
    extract = [{ pattern = '(\w+)' }, { pattern = '\w+$', last = true, metric = "exact_match_last" }]
    ignore = ['^a ']
    ignore_case = true
    ignore_punctuation = true)");
  farm.write("say.jsonl",
             R"({"pet": {"kind": " cat"}, "sounds": ["purr", "a Meow!"], "home": "house"}
{"pet": {"kind": "cow"}, "sounds": ["baa"], "home": "barn"}
{"pet": {"kind": "pig"}, "sounds": ["oink"], "home": "barn"})");
  const Words say = {"eval", "run", "--task=say.toml", "--data=say.jsonl", "--json"};
  const Json result = Json::parse(farm.succeed(say))["results"][0];
  EXPECT_DOUBLE_EQ(result["exact_match"], 2.0 / 3);
  EXPECT_EQ(result["groups"][0]["task"], "say_barn");
  EXPECT_EQ(result["groups"][0]["exact_match_last"], 0.5);

  // The longest outgrows the model's positions.
  const Words prompts = {"the cat", "the cow says", "the cat", "",
                         "the owl says hoot the pig says oink the"};
  std::string records;
  std::string alone;
  for (size_t i = 0; i < prompts.size(); ++i) {
    records += Json{{"prompt", prompts[i]}}.dump() + "\n";
    alone += farm.succeed({"generate", "run", "--json", "--samples=2", "--max-tokens=7",
                           "--temperature=3", "--prompt", prompts[i],
                           fmt::format("--seed={}", 1234 + i)});
  }
  farm.write("prompts.jsonl", records);
  for (const char* layout : {"--tensor=1", "--tensor=2", "--pipeline=2", "--data-parallel=3"}) {
    EXPECT_EQ(farm.succeed({"generate", "run", "--json", "--samples=2", "--max-tokens=7",
                            "--temperature=3", "--prompts=prompts.jsonl", layout}),
              alone)
        << layout;
  }
  farm.write("prompts.csv", "text\nthe cat\n");
  EXPECT_THAT(run_triax(farm.path(), {"generate", "run", "--prompts=prompts.csv"}).err,
              HasSubstr("prompts.csv:2: the record has no text"));
}

TEST(Program, ComparesOnlyWhatWasMeasuredOnTheSameData) {
  const Farm farm;
  farm.succeed({"train", "run.toml", "--set=output==early", "--set=train.steps=1"});
  farm.succeed(
      {"eval", "=early", "--suite=suite.toml", "--set=tasks.0.chance=0.5", "--output=@first"});
  farm.succeed(
      {"eval", "run", "--suite=suite.toml", "--set=tasks.0.chance=0.5", "--output=second"});
  farm.succeed({"eval", "run", "--suite=suite.toml", "--limit=4", "--output=third"});
  const Json first = Json::parse(read_file(farm / "@first/results.json"))["results"];
  EXPECT_DOUBLE_EQ(first.back()["centred"], 2 * first[0]["acc"].get<double>() - 1);
  const Json found = Json::parse(farm.succeed({"compare", "@first", "second", "third", "--json"}));
  EXPECT_EQ(found["settings"]["eval.step"], (Json{"1", "150", "150"}));
  EXPECT_FALSE(found["settings"].contains("eval.seed"));
  const Json& rows = found["scores"];
  EXPECT_DOUBLE_EQ(rows[1]["difference"], 1 - first[0]["acc"].get<double>());
  EXPECT_LT(rows[1]["interval"][0], rows[1]["interval"][1]);
  EXPECT_EQ(rows[2]["note"], "not compared: other data");
  EXPECT_TRUE(rows[2]["difference"].is_null());
  for (const Json& row : rows) {
    if (row["metric"] != "bits_per_byte" || row["folder"] != "second") continue;
    EXPECT_NEAR(row["difference"],
                (row["interval"][0].get<double>() + row["interval"][1].get<double>()) / 2, 1e-9);
    EXPECT_LT(row["interval"][1], 0);
  }
  EXPECT_THAT(farm.succeed({"compare", "@first", "second", "--csv"}),
              HasSubstr(R"("quiz","acc","'@first",)"));
  EXPECT_THAT(farm.succeed({"compare", "=early", "run"}),
              ::testing::ContainsRegex("train.steps +=early +1\n +run +150"));
}

TEST(Program, ReadsDataSetsFromAStandInForTheHub) {
  SKIP_WITHOUT(torch_python());
  const Farm farm;
  const Outcome outcome = run_program(
      {torch_python(), source_path("tests/eval/scoring/hub_data.py"), triax_program(), "run"},
      farm.path());
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Program, ScoresTheNewerTasksAsTheHarnessDoes) {
  SKIP_WITHOUT(shared_path("eval/hub"));
  SKIP_WITHOUT(torch_python());
  const Path model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  SKIP_WITHOUT(model);
  const TemporaryFolder folder;
  const Outcome outcome =
      run_program({torch_python(), source_path("tests/eval/scoring/harness_tasks.py"),
                   triax_program(), model, shared_path("eval/hub")},
                  folder.path());
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST(Program, ScoresGpt2AsTheHarnessDoes) {
  SKIP_WITHOUT(shared_path("eval"));
  SKIP_WITHOUT(torch_python());
  const Path model = hub_model("openai-community/gpt2");
  SKIP_WITHOUT(model);
  const TemporaryFolder folder;
  const std::vector<std::pair<std::string, Path>> sets = {
      {"lambada_openai", shared_path("eval/lambada/lambada_test.jsonl")},
      {"hellaswag", shared_path("eval/hellaswag/hellaswag_val.subset.jsonl")},
      {"piqa", shared_path("eval/piqa/valid.jsonl")},
      {"winogrande", shared_path("eval/winogrande/dev.jsonl")},
      {"boolq", shared_path("eval/boolq/val.jsonl")},
      {"race", shared_path("eval/race/test/high")},
      {"anli_r2", shared_path("eval/anli/R2/test.jsonl")},
      {"wic", shared_path("eval/wic/val.jsonl")},
      {"perplexity",
       folder.write("text.txt",
                    read_file(shared_path("text/tinyshakespeare/input.txt")).substr(0, 600))}};
  std::string suite;
  Words peer = {torch_python(), source_path("benchmarks/harness_peer.py"), model};
  for (const auto& [task, data] : sets) {
    suite += fmt::format("[[tasks]]\ntask = '{}'\ndata = '{}'\n", task, data.string());
    peer.insert(peer.end(), {"--task", fmt::format("{}={}", task, data.string())});
  }
  const Outcome ours =
      run_triax(folder.path(), {"eval", model, "--suite", folder.write("suite.toml", suite),
                                "--limit", "2", "--max-length", "80", "--output", "ours"});
  ASSERT_EQ(ours.status, 0) << ours.err;
  peer.insert(peer.end(), {"--limit", "2", "--max-length", "80", "--output", "theirs", "--compare",
                           "ours", "--fp64-softmax"});
  const Outcome theirs = run_program(peer, folder.path());
  ASSERT_EQ(theirs.status, 0) << theirs.err;
  const Json results = Json::parse(read_file(folder / "theirs/results.json"))["results"];
  ASSERT_EQ(results.size(), sets.size());
  for (const Json& result : results) {
    EXPECT_LT(result["largest_difference"].get<double>(), 1e-3) << result;
    EXPECT_EQ(result["other_texts"], 0) << result;
    EXPECT_EQ(result["other_verdicts"], 0) << result;
  }
}

}  // namespace
}  // namespace triax::testing
