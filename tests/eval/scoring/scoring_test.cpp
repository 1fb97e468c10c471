// Requests, windows and metrics, with stand-ins for the model. The small examples are
// model-written.
#include <cmath>
#include <utility>

#include "base/display.h"
#include "base/error.h"
#include "corpus/tokens/token_file.h"
#include "eval/scoring/job.h"
#include "eval/scoring/requests.h"
#include "model/tokenizer/text_support.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace eval;
using namespace model;

using ::testing::AllOf;
using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;

// Each of these words, with a space before it, is one token.
EvalSetting small_setting(int64_t max_positions) {
  const Tokenizer tokenizer = train_on(repeated("hello world hello x red blue ", 9), 276);
  return {tokenizer, {.end_of_document = tokenizer.end_of_document()}, max_positions};
}

// The context's text and the scored text, parted by a bar.
std::string spelled(const EvalSetting& setting, const ScoreRequest& request) {
  const auto join = request.tokens.end() - request.scored;
  return decode(setting.tokenizer, {request.tokens.begin(), join}) + "|" +
         decode(setting.tokenizer, {join, request.tokens.end()});
}

// Gives every token the same probability, and keeps its requests.
class UniformModel : public LanguageModel {
 public:
  static constexpr double vocabulary = 50;

  std::vector<Score> score(std::span<const ScoreRequest> batch, const ShowProgress& show) override {
    std::vector<Score> scores;
    scores.reserve(batch.size());
    for (const ScoreRequest& request : batch) {
      scores.push_back({-std::log(vocabulary) * static_cast<double>(request.scored), false});
      requests.push_back(request);
    }
    ++calls;
    show(1);
    return scores;
  }

  std::vector<Continuation> generate(std::span<const int32_t>, const GenerateOptions&,
                                     const ShowText&) override {
    throw Error("evaluation generates nothing");
  }

  EvalResult run(const EvalEntry& entry, const EvalSetting& setting) {
    const EvalJobs jobs = open_jobs({&entry, 1});
    jobs[0]->prepare(setting);
    double shown = 0;
    const ShowProgress show = [&](double done) { EXPECT_GT(done, std::exchange(shown, done)); };
    EvalResult result = run_job(*jobs[0], *this, show, {});
    EXPECT_DOUBLE_EQ(shown, 1);
    return result;
  }

  Ids scored_tokens() const {
    Ids ids;
    for (const ScoreRequest& request : requests) {
      ids.insert(ids.end(), request.tokens.end() - request.scored, request.tokens.end());
    }
    return ids;
  }

  std::vector<ScoreRequest> requests;
  int calls = 0;
};

TEST(Requests, ScoreEveryTokenThatTouchesTheContinuation) {
  const EvalSetting setting = small_setting(16);
  ASSERT_EQ(setting.tokenizer.encode(" hello world x red blue").size(), 5);
  RequestBuilder builder(setting.tokenizer, setting.special, 16);
  const auto built = [&](const char* context, const char* continuation) {
    return spelled(setting, builder.build(context, continuation).request);
  };
  EXPECT_EQ(built("hello wor", "ld"), "hello| world");
  EXPECT_EQ(built("A: ", "x"), "A:| x");
  EXPECT_EQ(built("A:", " x"), "A:| x");
  EXPECT_EQ(built("A:\n", " x"), "A:|\n x");
  EXPECT_EQ(built("", " x"), "<|endoftext|>| x");
  EXPECT_EQ(built(" wor", "ld"), "<|endoftext|>| world");
  EXPECT_THAT(refusal([&] { built("A: ", ""); }), HasSubstr("is empty"));
}

TEST(Requests, BeginWithTheStartTokenOnceIfTheTokenizerAddsOne) {
  const EvalSetting setting = small_setting(16);
  RequestBuilder builder(setting.tokenizer, {.start = 7, .end_of_document = 8}, 16);
  const Ids ids = setting.tokenizer.encode(" red blue");
  EXPECT_THAT(builder.build(" red", " blue").request.tokens, ElementsAre(7, ids[0], ids[1]));
  EXPECT_THAT(builder.build("", " blue").request.tokens, ElementsAre(7, ids[1]));
  EXPECT_THAT(refusal([&] { RequestBuilder(setting.tokenizer, {}, 16).build("", " x"); }),
              HasSubstr("no start or end-of-document token"));
}

TEST(Requests, LoseOnlyTheStartOfALongContext) {
  const EvalSetting setting = small_setting(3);
  RequestBuilder builder(setting.tokenizer, setting.special, 3);
  EXPECT_FALSE(builder.build(" hello world", " red blue").truncated);
  const BuiltRequest cut = builder.build(" x hello world", " red blue");
  EXPECT_TRUE(cut.truncated);
  EXPECT_EQ(spelled(setting, cut.request), " hello world| red blue");
  EXPECT_EQ(spelled(setting, builder.build(" x world", " red red red").request),
            " world| red red red");
  EXPECT_THAT(refusal([&] { builder.build(" x", " red red red red"); }), HasSubstr("has 4 tokens"));
}

TEST(Requests, ScoreALongAnswerWholeInWindows) {
  const TemporaryFolder folder;
  const EvalSetting setting = small_setting(4);
  const Path task = folder.write("t.toml", "prompt = '{a}'\nanswer = '{b}'");
  UniformModel model;
  const EvalResult result = model.run(
      {.task = task, .data = {folder.write("a.csv", "a,b\n x,hello world red blue x")}}, setting);
  ASSERT_EQ(model.requests.size(), 3);
  EXPECT_EQ(spelled(setting, model.requests[0]), " x| hello world");
  EXPECT_EQ(spelled(setting, model.requests[1]), " x hello world| red blue");
  EXPECT_EQ(spelled(setting, model.requests[2]), " hello world red blue| x");
  EXPECT_EQ(result.truncated, 1);
  EXPECT_NEAR(std::log(result.metrics[1].value), 5 * std::log(UniformModel::vocabulary), 1e-9);
}

TEST(Metrics, NormaliseByCharactersOrTokensAndCountTruncations) {
  const TemporaryFolder folder;
  // The first choice has 11 characters in 2 tokens, and the second 3 characters in 7 tokens.
  const std::string rest = R"(", "sol1": "hello world", "sol2": "ééé", "label": 0})";
  const std::string usual = R"({"goal": "x)" + rest;
  const Path data = folder.write(
      "a.jsonl", repeated(usual, 3) + R"({"goal": ")" + repeated(" x", 40) + rest + usual);
  const std::vector<EvalEntry> entries = {{.task = "piqa", .data = {data}, .limit = 4}};
  const Evaluation evaluation(entries, small_setting(40));
  ASSERT_EQ(evaluation.requests().size(), 8);
  ASSERT_EQ(evaluation.requests()[1].scored, 7);
  const std::vector<Score> scores = {{-1},  {-7},    // right by all three
                                     {-5},  {-5},    // a tie goes to the first
                                     {-11}, {-3.5},  // right by characters, though not by bytes
                                     {-12}, {-3}};
  const EvalResult result = evaluation.results(scores).at(0);
  EXPECT_EQ(result.examples, 4);
  EXPECT_EQ(result.truncated, 1);
  EXPECT_THAT(
      results_json({&result, 1}),
      AllOf(HasSubstr(R"("acc":0.5,"acc_stderr":0.288675)"),
            HasSubstr(R"("acc_norm":0.75,"acc_norm_stderr":0.25,)"),
            HasSubstr(R"("acc_per_token":0.25,"acc_per_token_stderr":0.25,"max_length":40,)")));
}

TEST(Metrics, OfOneAnswerAreItsGreedyShareAndItsPerplexity) {
  const TemporaryFolder folder;
  const Path data = folder.write("a.jsonl", R"({"text": "x red"} {"text": "x ééé"})");
  const std::vector<EvalEntry> entries = {
      {.task = "lambada_openai", .data = {data}},
      {.task = "lambada_openai", .data = {data}, .shots = 1, .limit = 1}};
  const std::vector<Score> scores = {{-1, true}, {-3, false}, {-1, true}};
  const std::vector<EvalResult> results = Evaluation(entries, small_setting(40)).results(scores);
  EXPECT_EQ(results_summary(results),
            "lambada_openai acc 0.5000, lambada_openai (1 shot) acc 1.0000");
  EXPECT_DOUBLE_EQ(results[0].metrics[1].value, std::exp(2));
  EXPECT_DOUBLE_EQ(*results[0].metrics[1].standard_error, std::exp(2));
  EXPECT_THAT(results_json(results), HasSubstr(R"("acc":1.0,"acc_stderr":null)"));
}

TEST(Shots, FollowTheSeedAndAreRefusedWhenTooMany) {
  const TemporaryFolder folder;
  std::string lines = "goal,sol1,sol2,label\n";
  for (int i = 0; i < 9; ++i) lines += std::to_string(i) + ",red,blue,0\n";
  EvalEntry entry{.task = "piqa", .data = {folder.write("a.csv", lines)}, .shots = 8};
  entry.shots_from = folder.write("b.csv", lines);
  const auto first_prompt = [&](uint64_t seed) {
    EvalSetting setting = small_setting(1000);
    setting.seed = seed;
    return spelled(setting, Evaluation({&entry, 1}, setting).requests()[0]);
  };
  const std::string prompt = first_prompt(1);
  EXPECT_EQ(prompt.find("Question: 0"), prompt.rfind("Question: "));
  EXPECT_NE(first_prompt(2), prompt);
  entry.limit = 1;
  EXPECT_EQ(first_prompt(1), prompt);
  entry.shots = 9;
  EXPECT_THAT(refusal([&] { first_prompt(1); }), HasSubstr("use at most 8"));
}

TEST(Limits, TakeHansFromEverySubcase) {
  const TemporaryFolder folder;
  const Path data = folder.write(
      "a.csv", "premise,hypothesis,label,subcase\nA,H,1,x\nB,H,1,x\nC,H,1,y\nD,H,0,z\n");
  const EvalSetting setting = small_setting(99);
  UniformModel model;
  model.run({.task = "hans", .data = {data}, .limit = 2}, setting);
  std::string premises;
  for (const ScoreRequest& request : model.requests) premises += spelled(setting, request)[0];
  EXPECT_EQ(premises, "AADD");
}

TEST(Perplexity, StopsAtARaggedRow) {
  const TemporaryFolder folder;
  const EvalEntry entry{.task = "perplexity",
                        .data = {folder.write("a.csv", "id,text\n1,a\n2,b,c\n")}};
  EXPECT_THAT(refusal([&] { open_jobs({&entry, 1}); }), HasSubstr("a.csv:3: the row has 3 cells"));
}

TEST(Perplexity, OfAUniformModelIsItsVocabularyAtAnyLength) {
  const TemporaryFolder folder;
  const EvalEntry entry{.task = "perplexity",
                        .data = {folder.write("a.jsonl", R"({"text": " hello world x red blue x"})"
                                                         "\n"
                                                         R"({"text": ""})"
                                                         "\n"
                                                         R"({"text": " red"})")}};
  for (int64_t length = 1; length <= 8; ++length) {
    const EvalSetting setting = small_setting(length);
    UniformModel model;
    const EvalResult result = model.run(entry, setting);
    EXPECT_EQ(model.scored_tokens(), setting.tokenizer.encode(" hello world x red blue x red"));
    EXPECT_EQ(result.examples, 2);
    EXPECT_NEAR(result.metrics[0].value, UniformModel::vocabulary, 1e-9);
    EXPECT_NEAR(result.metrics[1].value, 7 * std::log2(UniformModel::vocabulary) / 29, 1e-9);
    if (length != 4) continue;
    EXPECT_EQ(spelled(setting, model.requests[0]), "<|endoftext|>| hello world x red");
    EXPECT_EQ(spelled(setting, model.requests[1]), " world x red| blue x");
    EXPECT_EQ(spelled(setting, model.requests[2]), "<|endoftext|>| red");
  }
}

TEST(Perplexity, StreamsALongTextAndItsTokenFileAlike) {
  const TemporaryFolder folder;
  const EvalSetting setting = small_setting(1000);
  std::string text;
  for (int i = 0; i < 200'000; ++i) text += " red " + std::to_string(i % 9973);
  const Ids ids = setting.tokenizer.encode(text);
  TokenFileWriter writer(
      folder / "tokens",
      {setting.tokenizer.hash(), setting.tokenizer.vocab_size(), *setting.special.end_of_document});
  writer.append(ids);
  writer.commit();
  for (const Path& data : {folder.write("a.txt", text), folder / "tokens"}) {
    UniformModel model;
    const EvalResult result = model.run({.task = "perplexity", .data = {data}}, setting);
    EXPECT_GT(model.calls, 1);
    EXPECT_TRUE(model.scored_tokens() == ids);
    EXPECT_EQ(model.requests.back().tokens, Ids(ids.end() - 1001, ids.end()));
    EXPECT_EQ(result.examples, 1);
    EXPECT_EQ(result.bytes, text.size());
    const EvalResult start =
        model.run({.task = "perplexity", .data = {data}, .max_tokens = 3}, setting);
    EXPECT_EQ(start.tokens, 3);
    EXPECT_EQ(start.bytes, std::string(" red 0").size());
  }
  EvalSetting other = setting;
  other.tokenizer = train_on("other words", 260);
  EXPECT_THAT(refusal([&] {
                UniformModel().run({.task = "perplexity", .data = {folder / "tokens.bin"}}, other);
              }),
              HasSubstr("another tokenizer"));
}

TEST(Suites, AreReadRelativeToTheirFileAndWrittenBack) {
  const TemporaryFolder folder;
  const Path suite = folder.write("in/suite.toml", R"([[tasks]]
task = "quiz.toml"
data = "a"
shots_from = "b"
limit = 3
[[tasks]]
task = "perplexity"
name = 'my "text"'
data = ["c", "d"]
max_length = 8
max_tokens = 1e3
text_field = "body"
separator = "--")");
  const std::vector<EvalEntry> entries = read_suite(suite, {"tasks.0.shots=2"});
  EXPECT_EQ(entries[0], (EvalEntry{.task = folder / "in/quiz.toml",
                                   .data = {folder / "in/a"},
                                   .shots = 2,
                                   .shots_from = folder / "in/b",
                                   .limit = 3}));
  EXPECT_EQ(read_suite(folder.write("copy.toml", "tasks = " + eval_entries_toml(entries))),
            entries);
  const auto fault = [&](const char* change) {
    return refusal([&] { read_suite(suite, {change}); });
  };
  EXPECT_THAT(fault("tasks.0.num_fewshot=1"), HasSubstr("did you mean shots?"));
  EXPECT_THAT(fault("tasks.1.shots=1"), HasSubstr("has no meaning"));
  EXPECT_THAT(fault("tasks.1.name=../x"), HasSubstr("without /"));
  EXPECT_EQ(read_suite(source_path("examples/suite.toml")).size(), 10);
}

TEST(Tables, AlignByCharactersAndHoldNoControlCharacters) {
  EXPECT_EQ(format_table({{"name", "n"}, {"é\x1b", "100"}, {"x"}}), "name    n\né?    100\nx\n");
}

}  // namespace
}  // namespace triax::testing
