// Task files, data sets in their many forms, prompts and shots. The small examples are
// model-written.
#include <fmt/core.h>

#include <map>
#include <set>

#include "base/error.h"
#include "corpus/tasks/prompts.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using Texts = std::vector<std::string>;

// Each candidate as CONTEXT|CONTINUATION, the right one with a star.
Texts prompts_of(const std::string& name, const Path& data) {
  const Task task = load_task(name);
  Texts texts;
  for (const Example& example : read_examples(task, data)) {
    int64_t choice = 0;
    for (const Candidate& candidate : build_candidates(task, example)) {
      texts.push_back(fmt::format("{}|{}{}", candidate.context, candidate.continuation,
                                  choice++ == example.label ? "*" : ""));
    }
  }
  return texts;
}

// Each form is a file's name and its text.
void expect_forms(const std::string& task, const std::map<std::string, std::string>& forms,
                  const Texts& expected) {
  const TemporaryFolder folder;
  for (const auto& [name, text] : forms) {
    EXPECT_EQ(prompts_of(task, folder.write(name, text)), expected) << name;
  }
}

std::string refusal_of(const std::string& task, const Path& data) {
  return refusal([&] { read_examples(load_task(task), data); });
}

std::string piqa_line(const std::string& goal, const std::string& label = "0") {
  return R"({"goal": ")" + goal + R"(", "sol1": "a", "sol2": "b")" +
         (label.empty() ? "" : R"(, "label": )" + label) + "}\n";
}

TEST(Sets, TheRealOnesHaveTheirPublishedCounts) {
  SKIP_WITHOUT(shared_path("eval"));
  struct Known {
    const char* task;
    const char* data;
    size_t examples;
    int64_t first_choice_right;  // counted with Python
  };
  for (const Known& set : {Known{"lambada_openai", "lambada", 5153, 5153},
                           {"hellaswag", "hellaswag/hellaswag_val.converted.jsonl.gz", 10042, 2515},
                           {"piqa", "piqa", 1838, 910},
                           {"winogrande", "winogrande", 1267, 628},
                           {"boolq", "boolq", 3270, 1237},
                           {"race", "race", 1045, 271},
                           {"race_every_question", "race/test/high", 3498, 754},
                           {"anli_r2", "anli", 1000, 334},
                           {"wic", "wic", 638, 319},
                           {"hans", "hans", 30000, 15000}}) {
    const std::vector<Example> examples =
        read_examples(load_task(set.task), shared_path("eval") / set.data);
    EXPECT_EQ(examples.size(), set.examples) << set.task;
    EXPECT_EQ(std::ranges::count(examples, 0, &Example::label), set.first_choice_right) << set.task;
  }
}

TEST(Sets, TheRealOnesHaveTheirShots) {
  SKIP_WITHOUT(shared_path("eval"));
  const auto shots = [](const char* task, const char* data) {
    return read_examples(load_task(task), shared_path("eval") / data, Split::shots);
  };
  EXPECT_EQ(shots("piqa", "piqa").size(), 2000);
  EXPECT_EQ(shots("winogrande", "winogrande").size(), 640);
  EXPECT_EQ(shots("hellaswag", "hellaswag").size(), 100);
  EXPECT_EQ(shots("anli_r2", "anli").size(), 250);
  EXPECT_EQ(shots("race_every_question", "race").size(), 691);
  EXPECT_EQ(shots("hans", "hans").at(0).field("heuristic"), "lexical_overlap");
}

TEST(Sets, Lambada) {
  expect_forms("lambada_openai",
               {{"a.jsonl", R"({"text": "She said, \"go\"\nand he went"})"},
                {"a.csv", "text\r\n\"She said, \"\"go\"\"\nand he went\"\r\n"}},
               {"She said, \"go\"\nand he| went*"});
}

TEST(Sets, HellaSwag) {
  expect_forms(
      "hellaswag",
      {{"a.jsonl", R"({"activity_label": "Tea", "ctx_a": "[header] How [title] Boil. [step] Wait.",
          "ctx_b": "éva AND Tom", "endings": ["pour it's [x] tea", " say \"é\""], "label": 1})"},
       {"a.csv",
        "activity_label,ctx_a,ctx_b,endings,label\n"
        "Tea,[header] How [title] Boil. [step] Wait.,éva AND Tom,"
        "\"[\"\"pour it's [x] tea\"\"\n ' say \"\"\\xe9\"\"']\",1\n"}},
      {"Tea: How. Boil. Wait. Éva and tom| pour it's tea",
       "Tea: How. Boil. Wait. Éva and tom| say \"é\"*"});
}

TEST(Sets, WinoGrande) {
  expect_forms("winogrande",
               {{"a.jsonl",
                 R"({"sentence": "So _ won. ", "option1": "Al", "option2": "Bo", "answer": "2"})"},
                {"a.csv", "sentence;option1;option2;answer\nSo _ won.;Al;Bo;2.0\n;;;\n"}},
               {"So Al| won.", "So Bo| won.*"});
}

TEST(Sets, BoolQ) {
  const std::string start = R"({"passage": "P", "question": "q", )";
  expect_forms("boolq",
               {{"superglue.jsonl", start + R"("label": true})"},
                {"google.jsonl", start + R"("answer": true})"},
                {"number.jsonl", "\xef\xbb\xbf\r\n" + start + "\"label\": 1}\r\n\r\n"},
                {"array.json", "[\n  " + start + "\n  \"label\": \"true\"}\n]"},
                {"typed.csv", "Question, Label, Passage\nq, TRUE, \"P\"\n"},
                {"excel.csv", "sep=|\r\nquestion|label|passage\r\nq|TRUE|P\r\n"},
                {"a.csv", "question,answer,passage\nq,True,P"}},
               {"P\nQuestion: q?\nAnswer:| no", "P\nQuestion: q?\nAnswer:| yes*"});
}

TEST(Sets, Wic) {
  const std::string prompt =
      "Sentence 1: Zoë runs .\nSentence 2: A run\nQuestion: Is the word 'runs' used in the same "
      "way in the two sentences above?\nAnswer:|";
  const TemporaryFolder folder;
  folder.write("wic/dev/dev.data.txt", "run\tV\t1-1\tZoë runs .\tA run\n");
  folder.write("wic/dev/dev.gold.txt", "F\n");
  folder.write("val.jsonl", R"({"sentence1": "Zoë runs .", "sentence2": "A run", "start1": 4,
                                "end1": 8, "label": false})");
  for (const char* data : {"wic", "val.jsonl"}) {
    EXPECT_THAT(prompts_of("wic", folder / data), ElementsAre(prompt + " no*", prompt + " yes"));
  }
}

TEST(Sets, AnliAndHans) {
  const std::string anli = "P\nQuestion: H True, False, or Neither?\nAnswer:|";
  expect_forms("anli_r1",
               {{"a.jsonl", R"({"context": "P", "hypothesis": "H", "label": "c"})"},
                {"a.csv", "premise,hypothesis,label\nP,H,2\n"}},
               {anli + " True", anli + " Neither", anli + " False*"});
  const std::string hans = "\"P\" .\nQuestion: H True or False?\nAnswer:|";
  expect_forms("hans",
               {{"a.txt", "gold_label\tsentence1\tsentence2\nnon-entailment\t\"P\" .\tH\n"},
                {"a.jsonl", R"({"premise": "\"P\" .", "hypothesis": "H", "label": 1})"}},
               {hans + " True", hans + " False*"});
}

TEST(Sets, Race) {
  const std::map<std::string, std::string> forms = {
      {"1.txt", R"({"article": "T", "questions": ["It is  _  .", "Who?", "Why?"],
          "options": [["a", "b"], ["c", "d"], ["e", "f"]], "answers": ["B", "A", "B"]})"},
      {"harness.jsonl",
       R"({"article": "T", "problems": "[{'question': 'It is  _  .', 'answer': 'B', )"
       R"('options': ['a', 'b']}, {'question': 'Who?', 'answer': 'A', 'options': ['c', 'd']}, )"
       R"({'question': 'Why?', 'answer': 'B', 'options': ['e', 'f']}]"})"},
      {"rows.csv",
       "example_id,article,answer,question,options\n"
       "1,T,B,It is  _  .,['a' 'b']\n1,T,A,Who?,['c' 'd']\n1,T,B,Why?,['e' 'f']\n"}};
  const std::string first = "Article: T\n\nIt is  _  .|";
  const std::string second = "Article: T\n\nIt is b\nWho?|";
  const std::string last = "Article: T\n\nIt is b\nQuestion: Who?\nAnswer: c\nWhy?|";
  expect_forms("race", forms, {last + " e", last + " f*"});
  expect_forms(
      "race_every_question", forms,
      {first + " a", first + " b*", second + " c*", second + " d", last + " e", last + " f*"});
}

TEST(Folders, GiveTheRightSplitWithItsPartsAndLabels) {
  const TemporaryFolder folder;
  folder.write("README.txt", "About");
  folder.write("tests.jsonl", piqa_line("test", ""));
  folder.write("train.jsonl", piqa_line("train"));
  folder.write("valid-1.jsonl", piqa_line("one", ""));
  folder.write("valid-1-labels.lst", "1\r\n\r\n");
  folder.write("valid-1.parquet", "PAR1");
  folder.write("valid-2.jsonl", piqa_line("two"));
  EXPECT_THAT(prompts_of("piqa", folder.path()),
              ElementsAre("Question: one\nAnswer:| a", "Question: one\nAnswer:| b*",
                          "Question: two\nAnswer:| a*", "Question: two\nAnswer:| b"));
  EXPECT_EQ(read_examples(load_task("piqa"), folder.path(), Split::shots)[0].field("goal"),
            "train");
  folder.write("valid-copy.csv", "");
  EXPECT_THAT(refusal_of("piqa", folder.path()), HasSubstr("valid-1.jsonl or valid-copy.csv"));
}

TEST(Folders, NeverGiveAnotherSplitOrRound) {
  const TemporaryFolder folder;
  folder.write("anli/R2/test.jsonl", R"({"context": "P", "hypothesis": "H", "label": "c"})");
  folder.write("piqa/train.jsonl", piqa_line("train"));
  EXPECT_EQ(prompts_of("anli_r2", folder / "anli").size(), 3);
  EXPECT_THAT(refusal_of("anli_r1", folder / "anli"), HasSubstr("only R2/test.jsonl"));
  EXPECT_THAT(refusal_of("piqa", folder / "piqa"), HasSubstr("no file of the validation split"));
}

TEST(Data, FaultsAreRefusedWithTheirPlace) {
  const TemporaryFolder folder;
  const auto fault = [&](const char* name, const std::string& text) {
    return refusal_of("piqa", folder.write(name, text));
  };
  const std::string good = piqa_line("g");
  EXPECT_THAT(refusal_of("piqa", folder / "none"), HasSubstr("none: no such file or folder"));
  EXPECT_THAT(fault("a.jsonl", ""), HasSubstr("has no examples"));
  EXPECT_THAT(fault("a.jsonl", good + "\n{\"goal\": \"cut"),
              HasSubstr("a.jsonl:3: the JSON is cut off"));
  EXPECT_THAT(fault("a.jsonl", good + "\n{\"goal\": }"), HasSubstr("a.jsonl:3: the record is not"));
  EXPECT_THAT(fault("a.json", "[7]"), HasSubstr("a.json:1: the record is not a JSON object"));
  EXPECT_THAT(fault("a.jsonl", good + piqa_line("\xff")), HasSubstr(":2: the byte 0xFF"));
  EXPECT_THAT(fault("a.json", "[" + good), HasSubstr("cut off"));
  EXPECT_THAT(fault("a.jsonl", "{\"a\":" + std::string(9999, '[') + std::string(9999, ']') + "}"),
              HasSubstr("nested deeper"));
  EXPECT_THAT(fault("a.jsonl", R"({"aim": "g", "sol1": "a", "sol2": "b"})"),
              HasSubstr(R"(:1: the record has no field "goal" (it has "aim", "sol1" and "sol2"))"));
  EXPECT_THAT(fault("a.jsonl", good + piqa_line("g", "2")),
              HasSubstr(":2: the label \"2\" is none"));
  EXPECT_THAT(fault("a.jsonl", good + piqa_line("g", "")),
              HasSubstr(":2: the record has no label"));
  EXPECT_THAT(fault("a.jsonl", piqa_line("g", "-1")), HasSubstr("use the validation set"));
  folder.write("b-labels.lst", "0\n1\n");
  EXPECT_THAT(fault("b.jsonl", piqa_line("g", "")), HasSubstr("has 2 labels, but"));
  EXPECT_THAT(fault("a.csv", "goal,sol1,sol2,label\n\"x\ny\",a,b,0\nx, y,a,b,0\n"),
              HasSubstr("a.csv:4: the row has 5 cells"));
  EXPECT_THAT(fault("a.csv", "goal,label\n\"x,0\n"), HasSubstr("a.csv:2: a quoted cell"));
  EXPECT_THAT(fault("a.csv", "sep=,\ngoal,label\n\"x,0\n"), HasSubstr("a.csv:3: a quoted cell"));
}

TEST(TaskFiles, AUsersOwnTakesLabelsAsIndexesLettersOrTexts) {
  const TemporaryFolder folder;
  const Path task = folder.write("quiz.toml", R"(prompt = "{{{q}}}:"
choices_field = "options"
label = "key"
leading_space = false
fields = [["q", "question"]])");
  EXPECT_EQ(load_task(task).name, "quiz");
  EXPECT_EQ(load_task(task, {"version=3"}).version, 3);
  const std::string start = R"({"question": 7, "options": ["red", "blue"], "key": )";
  expect_forms(task,
               {{"index.jsonl", start + "1}"},
                {"letter.jsonl", start + "\"B\"}"},
                {"text.jsonl", start + "\"Blue\"}"}},
               {"{7}:|red", "{7}:|blue*"});
}

class Quiz : public ::testing::Test {
 protected:
  // The labels in a row, or the message. Each row is "question,a,b,c,label".
  std::string labels(const std::string& rows, const Texts& overrides = {}) const {
    try {
      std::string all;
      for (const Example& example : read(rows, overrides)) all += std::to_string(example.label);
      return all;
    } catch (const InputError& error) {
      return error.what();
    }
  }

  std::vector<Example> read(const std::string& rows, const Texts& overrides = {}) const {
    const Path task = folder_.write("quiz.toml", "prompt = '{q}'\nchoices = ['{a}', '{b}', '{c}']");
    return read_examples(load_task(task, overrides),
                         folder_.write("quiz.csv", "A quiz\n\nq,a,b,c,label\n" + rows));
  }

  TemporaryFolder folder_;
};

TEST_F(Quiz, LabelsTakeTheFormThatFitsAllRows) {
  EXPECT_EQ(labels("q,2,1,0,2\nq,11,12,13,12\n"), "01");
  EXPECT_EQ(labels("q,2,1,0,2\nq,x,y,z,0E+00\nq,x,y,z,1.00E+00\n"), "201");
  EXPECT_EQ(labels("q,C,B,A,A\nq,x,y,z,b\n"), "01");
  EXPECT_EQ(labels("q,C,B,A,A\nq,x,y,z,z\n"), "22");
  EXPECT_EQ(labels("q,NO,No,Nb,No\nq,No,NO,Nb,NO\nq,x,É,z,é\n"), "111");
  EXPECT_EQ(labels("q,x,y,z,B\nq,x,y,z,1\nq,x,y,z,3\n"), "102");
  EXPECT_EQ(labels("q,x,y,z,B\nq,x,y,z,1\nq,x,y,z,0\n"), "110");
  EXPECT_EQ(labels("q,x,y,z,1\nq,x,y,z,2\n"), "12");
  EXPECT_EQ(labels("q,x,y,z,B\nq,red,blue,tan,tan\n"), "12");
  EXPECT_EQ(labels("q,0,1,2,1\n"), "1");
}

TEST_F(Quiz, LabelsThatFitTwoFormsAreRefusedUnlessTheTaskSays) {
  EXPECT_THAT(labels("q,2,1,0,1\nq,2,1,0,2\n"),
              AllOf(HasSubstr("quiz.csv:5: the label \"2\" may be an index from 0"),
                    HasSubstr("label_form = \"text\"")));
  EXPECT_THAT(labels("q,C,B,A,A\n"), HasSubstr("may be a letter"));
  EXPECT_THAT(labels("q,x,y,z,B\nq,x,y,z,1\n"), HasSubstr("or an index from 1"));
  EXPECT_THAT(labels("q,NO,No,Nb,no\n"), HasSubstr("is none of the 3 choices"));
  EXPECT_THAT(labels("q,x,y,z,0\nq,x,y,z,3\n"), HasSubstr("quiz.csv:5: the label \"3\" is none"));
  EXPECT_EQ(labels("q,2,1,0,2\n", {"label_form=text"}), "0");
  EXPECT_EQ(labels("q,2,1,0,2\n", {"label_form=from_1"}), "1");
}

TEST_F(Quiz, AnEmptyCellIsNoChoice) {
  const Example example = read("q,x, ,z,C\n")[0];
  EXPECT_THAT(example.choices, ElementsAre("x", "z"));
  EXPECT_EQ(example.label, 1);
  EXPECT_THAT(labels("q,x,,z,B\n"), HasSubstr("names an empty choice"));
  EXPECT_THAT(labels("q,x,y,z,1\nTotal,,,,1\n"),
              HasSubstr("quiz.csv:5: the record has fewer than two"));
  EXPECT_THAT(labels(",x,y,z,1\n"), HasSubstr("quiz.csv:4: the record has no question"));
}

TEST(Data, MayHoldWhatPythonWritesButNoFieldTwice) {
  const TemporaryFolder folder;
  const auto with = [&](const std::string& field) {
    return folder.write("a.jsonl", "{" + field + ", " + piqa_line("g").substr(1));
  };
  EXPECT_EQ(prompts_of("piqa", with(R"("x": [NaN, -Infinity, "\ud800"], "x": 1)")).size(), 2);
  EXPECT_THAT(refusal_of("piqa", with(R"("goal": "h")")),
              HasSubstr(R"(:1: the record has both "goal")"));
  EXPECT_THAT(refusal_of("piqa", with(R"("label": 1)")),
              HasSubstr(R"(:1: the record has both "label")"));
}

TEST(Folders, HideNoTableOfTheSplitAndGiveNoCacheFile) {
  const TemporaryFolder folder;
  folder.write("two/valid.jsonl", piqa_line("g"));
  folder.write("two/valid-hard.parquet", "PAR1");
  EXPECT_THAT(refusal_of("piqa", folder / "two"), HasSubstr("valid-hard.parquet or valid.jsonl"));
  folder.write("saved/validation/state.json", R"({"_data_files": [{"filename": "data-0.arrow"}]})");
  folder.write("saved/validation/cache-1f.arrow", "");
  const Path data = folder.write("saved/validation/data-0.arrow", "");
  EXPECT_THAT(find_data_files(load_task("piqa"), folder / "saved", Split::scored),
              ElementsAre(data));
}

TEST(TaskFiles, FaultsAreRefusedWithTheirLine) {
  const TemporaryFolder folder;
  const auto fault = [&](const std::string& text) {
    return refusal([&] { load_task(folder.write("t.toml", text)); });
  };
  const std::string good = "prompt = '{q}'\nchoices = ['a', 'b']\n";
  EXPECT_THAT(fault(good + "doc_to_target = 'x'"), HasSubstr("t.toml:3: unknown key"));
  EXPECT_THAT(fault(good + "labels = ['x']"), HasSubstr("one for each of the 2 choices"));
  EXPECT_THAT(fault(good + "metrics = ['perplexity']"), HasSubstr("acc_norm or acc_per_token"));
  EXPECT_THAT(fault(good + "answer = '{a}'"), HasSubstr("all choices would be alike"));
  EXPECT_THAT(fault(good + "reader = 'x'"), HasSubstr("wikitext or winogrande"));
  EXPECT_THAT(fault("prompt = '{q'"), HasSubstr("t.toml:1: prompt = \"{q\" has a stray brace"));
  EXPECT_THAT(fault("prompt = '{{q}}'"), HasSubstr("single braces"));
  EXPECT_THAT(fault("prompt = '{q}'"), HasSubstr("needs choices, choices_field or answer"));
  EXPECT_THAT(refusal([] { load_task("pica"); }), HasSubstr("piqa"));
}

TEST(Shots, ComeFirstWithTheirRightAnswers) {
  const TemporaryFolder folder;
  const auto last_candidate = [&](const char* name, const std::string& lines) {
    const Task task = load_task(name);
    const std::vector<Example> examples = read_examples(task, folder.write("a.jsonl", lines));
    const std::vector<const Example*> shots = {&examples[0]};
    const Candidate last = build_candidates(task, examples[1], shots).back();
    return last.context + "|" + last.continuation;
  };
  EXPECT_EQ(last_candidate("piqa", piqa_line("x", "1") + piqa_line("y")),
            "Question: x\nAnswer: b\n\nQuestion: y\nAnswer:| b");
  EXPECT_EQ(last_candidate("lambada_openai", R"({"text": "a b c"} {"text": "d e"})"),
            "a b ____. -> c\n\nd ____. ->| e");
  const std::string rest = R"(", "option1": "Al", "option2": "Bo", "answer": "1"})";
  EXPECT_EQ(last_candidate("winogrande",
                           R"({"sentence": "_ won.)" + rest + R"({"sentence": "So _ lost.)" + rest),
            "Al won.\n\nSo Bo| lost.");
}

TEST(Shots, AreDrawnEvenlyWithoutRepeatsAndNeverTheExampleItself) {
  const TemporaryFolder folder;
  const Task task = load_task("piqa");
  std::string lines;
  for (const char* goal : {"a", "b", "c", "b", "d", "e"}) lines += piqa_line(goal);
  const std::vector<Example> others = read_examples(task, folder.write("train.jsonl", lines));
  const Example example =
      read_examples(task, folder.write("valid.csv", "goal,sol1,sol2,label\nb,b,a,1"))[0];
  const ShotPool pool(others);
  ASSERT_EQ(pool.available_for(example), 4);
  std::map<std::string, int> firsts;
  for (uint64_t key = 0; key < 2000; ++key) {
    const std::vector<const Example*> shots = pool.draw(example, 4, key);
    std::multiset<std::string> goals;
    for (const Example* shot : shots) goals.insert(shot->field("goal"));
    ASSERT_THAT(goals, ElementsAre("a", "c", "d", "e"));
    ASSERT_THAT(pool.draw(example, 2, key), ElementsAre(shots[0], shots[1]));
    ++firsts[shots[0]->field("goal")];
  }
  for (const auto& [goal, count] : firsts) EXPECT_NEAR(count, 500, 80) << goal;  // 4 deviations
}

TEST(Shots, NeverComeFromTheExamplesOwnRacePassage) {
  const TemporaryFolder folder;
  const Path data = folder.write("a.csv",
                                 "article,answer,question,options\n"
                                 "T,A,One?,['a' 'b']\nT,A,Two?,['a' 'b']\nU,A,Six?,['a' 'b']\n");
  const std::vector<Example> examples = read_examples(load_task("race_every_question"), data);
  const ShotPool pool(examples);
  EXPECT_EQ(pool.available_for(examples[0]), 1);
  EXPECT_THAT(pool.draw(examples[0], 1, 0)[0]->place, EndsWith("a.csv:4"));
}

TEST(Printable, KeepsDataFromSteeringATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b\xff é"), "a?[2J??? é");
  EXPECT_EQ(printable("ééé", 3), "éé...");
}

}  // namespace
}  // namespace triax::testing
