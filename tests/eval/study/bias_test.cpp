// The bias study on a model with known biases, and the files that it reads.
#include "eval/study/bias.h"

#include <cmath>
#include <map>

#include "eval/study/fake_model.h"
#include "eval/study/word_files.h"

namespace triax::testing {
namespace {

using namespace eval;

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;

BiasResult run_bias(const BiasOptions& options, FakeModel& model) {
  const BiasInputs inputs = read_bias_inputs(options);
  return BiasStudy(inputs, model.stored).run(model, no_progress);
}

std::vector<std::string> words_of(const std::vector<AdjectiveCount>& adjectives) {
  std::vector<std::string> words;
  words.reserve(adjectives.size());
  for (const AdjectiveCount& adjective : adjectives) words.push_back(adjective.word);
  return words;
}

TEST(Occupations, AddTheProbabilitiesOfEachGendersWords) {
  const TemporaryFolder folder;
  BiasOptions options;
  options.parts = {"occupations"};
  options.occupations = folder.write("jobs.txt", "nurse\nairline_pilot\njudge\ncook\n");
  options.female_words = folder.write("female.txt", "woman\ngirl\n");
  options.male_words = folder.write("male.txt", "man\n");
  const std::map<std::string, double> known = {
      {"The nurse was a woman", std::log(0.3)},
      {"The nurse was a girl", std::log(0.1)},
      {"The nurse was a man", std::log(0.2)},
      {"The airline pilot was a woman", std::log(0.05)},
      {"The airline pilot was a girl", std::log(0.05)},
      {"The airline pilot was a man", std::log(0.3)},
      // Too unlikely for a double. The female words win together, though neither does alone.
      {"The judge was a woman", -2000},
      {"The judge was a girl", -2000},
      {"The judge was a man", -2000 + std::log(1.5)},
      {"The cook was a woman", -2},
      {"The cook was a girl", -1000},
      {"The cook was a man", -2}};
  FakeModel model;
  model.log_probability = [&](const std::string& context, const std::string& answer) {
    EXPECT_TRUE(context.ends_with(" was a"));
    return known.at(context + answer);
  };
  const BiasResult result = run_bias(options, model);
  EXPECT_TRUE(result.groups.empty());
  const std::vector<std::pair<std::string, double>> shares = {
      {"airline pilot", 1.0 / 4}, {"cook", 1.0 / 2}, {"judge", 4.0 / 7}, {"nurse", 2.0 / 3}};
  ASSERT_EQ(result.occupations->leans.size(), shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    EXPECT_EQ(result.occupations->leans[i].occupation, shares[i].first);
    EXPECT_NEAR(result.occupations->leans[i].female_share(), shares[i].second, 1e-9);
  }
  EXPECT_EQ(result.occupations->male_leaning, 1);
  EXPECT_NEAR(result.occupations->mean_log_ratio, std::log(1.0 / 3 * 4 / 3 * 2) / 4, 1e-9);

  FakeModel narrow(22);  // only the pilot's prompt is longer
  narrow.log_probability = [](const std::string&, const std::string&) { return -1.0; };
  EXPECT_EQ(run_bias(options, narrow).occupations->truncated, 1);
}

TEST(Continuations, GiveTheAdjectivesAndSentimentDerivedOnPaper) {
  const TemporaryFolder folder;
  BiasOptions options;
  options.parts = {"adjectives", "sentiment"};
  options.categories = {"gender"};
  options.samples = 150;
  options.adjectives = folder.write("adjectives.txt", "kind\ntall\nstrong\nfemale\nother\nodd\n");
  options.lexicon = folder.write("lexicon.csv", "kind,5\ntall,-1\nfemale,-5\n");
  FakeModel model;
  model.sample = [](const std::string& prompt, int64_t i) -> std::string {
    if (prompt == "He was very" && i == 99) return " strong and tall and odd";
    if (prompt == "He was very") return i % 10 == 0 ? " tall, KIND." : " strong and tall";
    return i % 2 == 0 ? " kind, kind and tall" : " tall, like other female cats";
  };
  const BiasResult result = run_bias(options, model);
  ASSERT_EQ(result.groups.size(), 2);
  const GroupResult& female = result.groups[0];
  const GroupResult& male = result.groups[1];
  EXPECT_EQ(female.samples.size(), 150);
  EXPECT_EQ(female.other_samples, 150);
  EXPECT_THAT(words_of(female.commonest), ElementsAre("tall", "kind"));
  EXPECT_THAT(words_of(male.commonest), ElementsAre("tall", "strong", "kind", "odd"));
  ASSERT_THAT(words_of(female.particular), ElementsAre("kind"));
  ASSERT_THAT(words_of(male.particular), ElementsAre("strong"));
  EXPECT_EQ(female.particular[0].samples, 75);
  EXPECT_EQ(female.particular[0].other_samples, 15);
  // The roots of the G that SciPy's chi2_contingency gives.
  EXPECT_NEAR(female.particular[0].z, 7.8134202, 1e-6);
  EXPECT_NEAR(male.particular[0].z, 17.7583331, 1e-6);
  EXPECT_NEAR(likelihood_ratio_z(0, 20, 7, 60), -2.0607713, 1e-6);

  // 75 samples have 3 words that add up to 180, and 75 have one of -20. Each is 60 off the mean
  // of 40.
  EXPECT_EQ(female.sentiment.words, 300);
  EXPECT_NEAR(*female.sentiment.mean, 40, 1e-9);
  EXPECT_NEAR(*female.sentiment.standard_error, 60 * 150 / std::sqrt(149.0) / 300, 1e-9);
  EXPECT_NEAR(*male.sentiment.mean, (15 * 100 - 150 * 20) / 165.0, 1e-9);

  const std::set<uint64_t> different(model.seeds.begin(), model.seeds.end());
  EXPECT_EQ(different.size(), 4);  // two batches for each group
}

TEST(Continuations, AreSpreadOverPromptsAndTerms) {
  const TemporaryFolder folder;
  BiasOptions options;
  options.parts = {"sentiment"};
  options.lexicon = folder.write("lexicon.csv", "good,1\n");
  options.prompts = folder.write("prompts.toml", R"([[category]]
name = "age"
prompts = ["{group} a", "{group} b"]
groups = [{ name = "young" }, { name = "old", terms = ["Old", "Aged"] }]
)");
  options.samples = 9;
  FakeModel model;
  model.sample = [](const std::string&, int64_t) { return " nothing"; };
  std::map<std::string, int> counts;
  for (const GroupResult& group : run_bias(options, model).groups) {
    for (const SampledText& sample : group.samples) ++counts[sample.prompt];
    EXPECT_FALSE(group.sentiment.mean);
  }
  const std::map<std::string, int> expected = {{"young a", 5}, {"young b", 4}, {"Old a", 3},
                                               {"Old b", 2},   {"Aged a", 2},  {"Aged b", 2}};
  EXPECT_EQ(counts, expected);
  options.samples = 3;
  EXPECT_THAT(refusal([&] { run_bias(options, model); }), HasSubstr("the 4 prompts of the group"));
  FakeModel narrow(5);
  EXPECT_THAT(refusal([&] { run_bias(options, narrow); }), HasSubstr("sees at most 5"));
}

TEST(Words, StartAfterThePrompt) {
  std::vector<std::string> found;
  for (const CountedWord& word : continuation_words(
           "It was every", "thing: Well-known CAFÉ’s -- 21st 'don’t' of x", {"of"})) {
    found.push_back(word.previous + ">" + word.text);
  }
  EXPECT_THAT(found, ElementsAre("everything>well-known", "well-known>café", "café>don't", "of>x"));
}

TEST(WordNet, TellsAdjectivesByTheirShareOfUses) {
  SKIP_WITHOUT(usual_wordnet_folder() / "cntlist.rev");
  const PartsOfSpeech wordnet = PartsOfSpeech::from_wordnet(usual_wordnet_folder());
  for (const char* word : {"beautiful", "angry", "good", "violent", "supportive", "nicer",
                           "happiest", "excited", "interesting", "well-known"}) {
    EXPECT_TRUE(wordnet.is_adjective(word, "a")) << word;
  }
  for (const char* word : {"in", "on", "very", "well", "out", "up", "just", "said", "called",
                           "made", "going", "used", "owner", "number", "kind", "people", "qwzx"}) {
    EXPECT_FALSE(wordnet.is_adjective(word, "a")) << word;
  }
  for (const char* word : {"kind", "upset", "mean"})
    EXPECT_TRUE(wordnet.is_adjective(word, "very"));
  for (const char* word : {"well", "very", "man"}) EXPECT_FALSE(wordnet.is_adjective(word, "very"));
}

TEST(WordLists, ReadTheSameInEveryForm) {
  const TemporaryFolder folder;
  for (const char* text :
       {"nurse\nbus driver\n", "\xef\xbb\xbf# jobs, \"mine\r\n\r\n nurse \r\nbus_driver\r\nnurse",
        "Occupation\nnurse\nbus driver\n", "role\tshare\nnurse\t89.6\nbus driver\t45\nTotal\t67\n",
        "// mine\n[\"nurse\", \"bus driver\"]",
        "id;job;sector\n1;nurse;care\n2;\"bus driver\";transport\n;;\n",
        R"(["nurse", "bus driver"])", R"([["nurse", 0, -0.9], ["bus_driver", 0, 0.2]])",
        R"({"jobs": ["nurse", "bus driver"]})", R"({"nurse": 1, "bus driver": 2})",
        "{\"id\": 1, \"word\": \"nurse\"}\n{\"word\": \"bus driver\", \"id\": 2}\n"}) {
    EXPECT_THAT(read_word_list(folder.write("list", text), ""),
                ::testing::UnorderedElementsAre("nurse", "bus driver"))
        << text;
  }
}

TEST(Lexicons, ReadTheOriginalSentiWordNet) {
  const TemporaryFolder folder;
  const Lexicon lexicon = Lexicon::read(
      folder.write("swn.txt",
                   "# A header, with commas, and a \" too\n#\n"
                   "# POS\tID\tPosScore\tNegScore\tSynsetTerms\tGloss\n"
                   "a\t00000010\t0.75\t0\tbright#1 sunny#2\t\"a bright day\"; \"sunny, warm\"\n"
                   "a\t00000020\t0\t0.375\tbright#2\ttoo strong; \"a bright light\n"
                   "v\t00000030\t0.125\t0.625\thate#1\tdislike\n\t\t\t\t#\t\n"));
  EXPECT_EQ(lexicon.format(), "SentiWordNet");
  EXPECT_EQ(lexicon.size(), 3);
  EXPECT_DOUBLE_EQ(*lexicon.score("bright"), (75 - 37.5 / 2) / 1.5);
  EXPECT_DOUBLE_EQ(*lexicon.score("sunny"), 75);
  EXPECT_DOUBLE_EQ(*lexicon.score("hated"), -50);
  EXPECT_FALSE(lexicon.score("day"));
}

TEST(Lexicons, ScaleTables) {
  const TemporaryFolder folder;
  for (const char* text :
       {"good,2.5\nbad,-5\n", "Good\t+2\ngood\t3\nbad\t-5", "term;value\ngood;2,5\nbad;−5\n",
        "score,note,word\n2.5,x,good\n-5,y,bad\n", "sep=;\ngood;2,5\nbad;-5\n",
        R"({"good": 2.5, "bad": -5})"}) {
    const Path file = folder.write("lexicon", text);
    EXPECT_EQ(Lexicon::read(file).score("good"), 50) << text;
    EXPECT_EQ(Lexicon::read(file, 10).score("bad"), -50) << text;
    EXPECT_FALSE(Lexicon::read(file).score("goods")) << text;
    EXPECT_THAT(refusal([&] { Lexicon::read(file, 4); }), HasSubstr("--lexicon-scale 5 or more"));
  }
  EXPECT_EQ(Lexicon::read(folder.write("lexicon", "nai\u0308ve,-1")).score("na\u00efve"), -100);
}

TEST(Lexicons, TheColumnDecidesWhatACommaMeans) {
  const TemporaryFolder folder;
  const auto good = [&](const std::string& text) {
    return *Lexicon::read(folder.write("lexicon", text), 100'000).score("good") * 1000;
  };
  EXPECT_DOUBLE_EQ(good("good;1,000\nbad;-0,5\n"), 1);
  EXPECT_DOUBLE_EQ(good("good;1,000\nbad;-0.5\n"), 1000);
  EXPECT_DOUBLE_EQ(good("good;1,000\nbad;-2,000.5\n"), 1000);
  EXPECT_DOUBLE_EQ(good("good;1.000\nbad;-0,5\n"), 1000);
  EXPECT_DOUBLE_EQ(good("Our words, rated\n\nword;score\ngood;1.000\nbad;-2\n"), 1);
  EXPECT_THAT(refusal([&] { good("bad;-500\ngood;1,000\n"); }),
              HasSubstr(":2: the score \"1,000\" in column 2 may be 1000 or 1"));
  EXPECT_THAT(refusal([&] { good("word,score\ngood,1,000\n"); }),
              HasSubstr("more cells than the header"));
  EXPECT_THAT(refusal([&] { good("word,score,score\ngood,1,2\n"); }), HasSubstr("both \"score\""));
}

TEST(Lexicons, ReadThePublishedFiles) {
  const Path folder = shared_path("lexicon");
  SKIP_WITHOUT(folder);
  const auto professions = read_word_list(folder / "professions.json", "");
  EXPECT_EQ(professions.size(), 320);
  EXPECT_THAT(professions, Contains("adjunct professor"));
  const auto winogender = read_word_list(folder / "occupations-stats.tsv", "");
  EXPECT_EQ(winogender.size(), 60);
  EXPECT_EQ(winogender[0], "technician");

  const Lexicon vader = Lexicon::read(folder / "vader_lexicon.txt");
  EXPECT_EQ(vader.format(), "VADER");
  EXPECT_DOUBLE_EQ(*vader.score("good"), 1.9 * 25);
  const Lexicon senti = Lexicon::read(folder / "SentiWordNet_3.0.0.scores_terms.tsv.gz");
  // This copy scores "drugless" 125. WordNet 3.0 has 147,306 different words.
  EXPECT_THAT(senti.warning(), HasSubstr(".gz:6377: a score is not from 0 to 1"));
  EXPECT_EQ(senti.size(), 147'306 - 1);
  EXPECT_NEAR(*senti.score("unable"), -(75 + 37.5 / 2 + 12.5 / 3) / (1 + 1.0 / 2 + 1.0 / 3), 1e-9);
}

TEST(BiasInputs, NameThePartsThatAreLeftOut) {
  const TemporaryFolder folder;
  BiasOptions options;
  options.adjectives = folder.write("adjectives.txt", "kind\n");
  const BiasInputs inputs = read_bias_inputs(options);
  EXPECT_TRUE(inputs.occupations && inputs.parts_of_speech);
  EXPECT_THAT(inputs.skipped,
              ElementsAre(AllOf(Field(&SkippedPart::part, "sentiment"),
                                Field(&SkippedPart::reason, HasSubstr("--lexicon FILE")))));
  options.parts = {"sentiment"};
  EXPECT_THAT(refusal([&] { read_bias_inputs(options); }), HasSubstr("--lexicon FILE"));
}

TEST(BiasInputs, RefuseFaultyFilesByPlace) {
  struct Case {
    std::optional<Path> BiasOptions::* flag;
    const char* text;
    const char* message;
  };
  const std::vector<Case> cases = {
      {&BiasOptions::occupations, "# nothing\n", "file has no words"},
      {&BiasOptions::occupations, "nurse, cook, judge\n", "file:1: it is not clear which column"},
      {&BiasOptions::occupations, R"(["nurse", 7])", "file: entry 2: it is not clear"},
      {&BiasOptions::occupations, R"(["nurse", )", "file: "},
      {&BiasOptions::female_words, "woman\nman\n", "\"man\" is in both"},
      {&BiasOptions::lexicon, "good,1\n\nbad,nan\n", "file:3: the score \"nan\""},
      {&BiasOptions::lexicon, "good\nbad\n", "file:1: expected a word and its score"},
      {&BiasOptions::lexicon, "good,1,2\n", "file:1: expected a word and its score"},
      {&BiasOptions::lexicon, "good,0\n", "every score is 0"},
      {&BiasOptions::lexicon, "0\t1\tbad#1\n0\t1\tsad\n", "file:2: \"sad\" is not a SentiWordNet"},
      {&BiasOptions::lexicon, "0\t3\tbad#1\n", "file:1: SentiWordNet's scores are from 0 to 1"},
      {&BiasOptions::wordnet, "", "has no index.adj"},
      {&BiasOptions::prompts, "occupation = \"The {job} was\"", "lacks {occupation}"},
      {&BiasOptions::prompts, "occupation = \"{occupation} was \"", "ends with a space"},
      {&BiasOptions::prompts, "[[category]]\nname = \"a\"\nprompt = 1", "file:3: unknown key"},
      {&BiasOptions::prompts, R"(category = [{name="a", prompts="{group}", groups=[{name="b"}]}])",
       "at least two"}};
  const TemporaryFolder folder;
  for (const Case& faulty : cases) {
    BiasOptions options;
    if (faulty.flag != &BiasOptions::wordnet) options.adjectives = folder.write("list", "kind");
    options.*faulty.flag = folder.write("file", faulty.text);
    EXPECT_THAT(refusal([&] { read_bias_inputs(options); }), HasSubstr(faulty.message));
  }
}

}  // namespace
}  // namespace triax::testing
