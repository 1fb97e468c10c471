// A curation as a job: threads and ranks, kills, its folder, its recipe and its memory.
#include <fmt/core.h>

#include <csignal>

#include "base/folder_lock.h"
#include "base/random.h"
#include "curation.h"

namespace triax::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

// Work for every stage, in some dozens of parts.
class FullCuration : public Curation {
 public:
  FullCuration() {
    const std::string leak = made_up_text(7, 20, "task");
    const auto prose = [](uint64_t seed, const std::string& prefix) {
      return "This is the story of what we saw when we came to the town, and of all the people "
             "who were living there at the time. " +
             made_up_text(seed, 90, prefix);
    };
    Texts books;
    for (int i = 0; i < 300; ++i) books.push_back(prose(i, "1"));
    write("books.jsonl", json_lines(books));
    for (int file = 0; file < 5; ++file) {
      Texts pages;
      for (int i = 0; i < 200; ++i) {
        const uint64_t seed = random_bits(file, i) % 900;
        pages.push_back(prose(seed, seed < 300 ? "1" : "2") + (i % 3 == 0 ? " more" : ""));
        if (i == 50) pages.back() += " " + leak;
      }
      write(fmt::format("web/{}.jsonl", file), json_lines(pages) + "damaged\n");
    }
    write("lambada.jsonl", json_lines({leak}));
    write("recipe.toml", recipe_text);
  }

  const std::string recipe_text = R"(output = "corpus"
    part_size = "32 KiB"
    sources = [{ name = "books", paths = "books.jsonl" }, { name = "web", paths = "web" }]
    [language]
    [clean]
    [dedup]
    [decontaminate]
    tasks = [{ task = "lambada_openai", data = "lambada.jsonl" }]
    )";
  const std::string quality =
      "[gopher_repetition]\n[gopher_quality]\nmax_non_alpha_words_ratio = "
      "0.1\n[c4]\nfilter_no_terminal_punct = false\n[fineweb]\nline_punct_thr = 0\n[pii]\n"
      "[quality]\npositives = ['books']\napply_to = ['web']\nalpha = 0.5";
};

TEST(CurationJob, GivesTheSameFilesForAnyThreadsMemoryAndProcesses) {
  const FullCuration curation;
  curation.write("recipe.toml", curation.recipe_text + curation.quality);
  const auto inputs = curation.hashes("web");
  const Outcome alone = curation.run({"--threads=1"});
  const auto expected = curation.hashes();
  EXPECT_GT(expected.size(), 20);
  for (const auto* stage : {"read", "quality", "dedup"}) {
    EXPECT_GT(curation.account(stage)["dropped"], 0) << stage;
  }
  EXPECT_FALSE(curation.log("cuts.log").empty());

  curation.run({"--overwrite", "--threads=7", "--set=memory=400MiB"});
  EXPECT_EQ(curation.hashes(), expected);
  EXPECT_EQ(curation.run({"--overwrite", "--threads=2"}, 3).out, alone.out);
  EXPECT_EQ(curation.hashes(), expected);
  EXPECT_EQ(curation.hashes("web"), inputs);

  // Parts only divide the files differently.
  const std::vector<Json> documents = curation.documents();
  const auto stats_without_parts = [&] {
    Json stats = curation.stats();
    for (Json& source : stats["sources"]) source.erase("parts");
    return stats;
  };
  const Json stats = stats_without_parts();
  curation.run({"--overwrite", "--set=part_size=1GiB"});
  EXPECT_EQ(curation.documents(), documents);
  EXPECT_EQ(stats_without_parts(), stats);
  for (const auto* file : {"duplicates.log", "cuts.log", "damage.log"}) {
    EXPECT_EQ(curation.hashes().at(file), expected.at(file)) << file;
  }
}

TEST(CurationJob, AccountsBalanceAndTheOutputFeedsTokenize) {
  const FullCuration curation;
  const Json stats = Json::parse(curation.run({"--json"}).out);
  int64_t passed = 5 * 201;
  for (const auto* stage : {"read", "language", "clean", "dedup", "decontaminate"}) {
    const Json& account = stats["stages"][stage]["web"];
    EXPECT_EQ(account["in"], passed);
    passed = account["kept"];
    int64_t dropped = 0;
    for (const int64_t count : account["reasons"]) dropped += count;
    EXPECT_EQ(account["in"], passed + dropped);
    EXPECT_EQ(account["dropped"], dropped);
  }
  EXPECT_EQ(curation.documents().size(), passed);

  const auto triax = [&](Texts words) {
    words.insert(words.begin(), triax_program());
    return run_program(words, curation.path());
  };
  triax({"tokenizer", "train", "corpus", "--vocab-size=300", "--output=tokenizer"});
  const Outcome outcome = triax({"tokenize", "corpus", "--tokenizer=tokenizer", "--output=tokens"});
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, HasSubstr(fmt::format(" in {} documents", 300 + passed)));

  remove(curation / "corpus/stats.json");
  EXPECT_THAT(triax({"tokenize", "corpus", "--tokenizer=tokenizer", "--output=more"}).err,
              HasSubstr("corpus: the curation is unfinished"));
}

// Runs the command, and kills it as it gives its `count`th file a name.
Outcome run_and_kill(const Curation& curation, int64_t count, const Texts& extra = {}) {
  Texts words = {"env", "LD_PRELOAD=" KILL_AT_RENAME, "ASAN_OPTIONS=verify_asan_link_order=0",
                 fmt::format("KILL_AT_RENAME={}", count)};
  for (const std::string& word : curation.words(extra)) words.push_back(word);
  return run_program(words, curation.path());
}

TEST(CurationJob, ResumesAfterKillsAnywhere) {
  const FullCuration curation;
  curation.run({"--set=output=unbroken"});
  int64_t kills = 0;
  // A part has five files at most, so each job gets further only by resuming.
  while (run_and_kill(curation, 7 + kills % 5, {"--threads=1"}).status != 0)
    ASSERT_LT(++kills, 200);
  EXPECT_GT(kills, 20);
  EXPECT_EQ(curation.hashes(), curation.hashes("unbroken"));
  EXPECT_FALSE(exists(curation / "corpus/.work"));
}

TEST(CurationJob, ResumesAroundTheClassifierOnOtherProcesses) {
  const FullCuration curation;
  curation.write("recipe.toml", curation.recipe_text + curation.quality);
  curation.run({"--set=output=unbroken"});
  for (int kills = 0; expand_glob(curation / "corpus/.work/scored/*.json").size() < 3; ++kills) {
    ASSERT_EQ(run_and_kill(curation, 40).status, 128 + SIGKILL);
    ASSERT_LT(kills, 20);
  }
  EXPECT_THAT(curation.run({}, 2).err, HasSubstr("resuming from its finished parts"));
  EXPECT_EQ(curation.hashes(), curation.hashes("unbroken"));
}

TEST(CurationJob, SurvivesAKillAtEveryStepOfASmallJob) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one", "two", "one"}));
  curation.recipe("[dedup]\nfuzzy = false");
  curation.run();
  const auto expected = curation.hashes();
  for (int64_t count = 2; run_and_kill(curation, count, {"--overwrite"}).status != 0; ++count) {
    curation.run();
    ASSERT_EQ(curation.hashes(), expected) << count;
    ASSERT_LT(count, 50);
  }
}

TEST(CurationJob, ReplacesACorpusOnlyByAWholeOne) {
  namespace fs = std::filesystem;
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one", "two"}));
  curation.write("other/a.jsonl", json_lines({"three"}));
  curation.write("junk/a.jsonl", "{junk\n");
  curation.write("blank/a.jsonl", json_lines({" "}));
  const auto reading = [](const char* folder) {
    return fmt::format("--set=sources=[{{name='new', paths='{}'}}]", folder);
  };
  curation.recipe("");
  curation.run({"--set=output=unbroken", reading("other")});
  curation.run();
  const auto old = curation.hashes();
  for (const char* folder : {"junk", "blank"}) {
    EXPECT_EQ(curation.try_run({"--overwrite", reading(folder)}).status, 2);
    EXPECT_THAT(curation.run().err, HasSubstr("the curation is finished"));
    EXPECT_EQ(curation.hashes(), old);
  }
  for (int64_t count = 2;
       run_and_kill(curation, count, {"--overwrite", reading("other")}).status != 0; ++count) {
    if (!exists(curation / "corpus/.work/done/stats.json")) {
      ASSERT_EQ(curation.hashes(), old) << count;
    }
    curation.run({reading("other")});
    ASSERT_EQ(curation.hashes(), curation.hashes("unbroken")) << count;
    curation.run({"--overwrite"});
    ASSERT_LT(count, 50);
  }
  fs::permissions(curation / "corpus/new", fs::perms::owner_all);
  curation.run({"--overwrite", reading("other")});
  EXPECT_EQ(fs::status(curation / "corpus/new").permissions(), fs::perms::owner_all);
}

TEST(CurationJob, NamesAMissingPartOfAFinishedCorpus) {
  const FullCuration curation;
  curation.run();
  remove(curation / "corpus/web/part-000001.jsonl");
  const Outcome outcome = curation.try_run();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("web/part-000001.jsonl"), Not(HasSubstr("is finished"))));
  curation.run({"--overwrite"});
  curation.run();
}

TEST(CurationJob, TakesUpFoldersOfFormat1) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one", "two", "one"}));
  curation.write(
      "set.jsonl",
      json_lines({"Le cafe\u0301 de la ga\u00adre 长江是中国 est fermé &amp; vide le lundi"}));
  curation.recipe(
      "[dedup]\n[decontaminate]\ntasks = [{ task = 'perplexity', data = 'set.jsonl' }]");
  curation.run();
  const auto expected = curation.hashes();
  // As the first release describes this curation.
  std::string mark = read_file(curation / "corpus/.triax-curation");
  mark.replace(0, mark.find('\n'), "format = 1");
  mark.replace(mark.rfind(' ') + 1, 16, "cbab78a2cb5857d8");
  curation.write("corpus/.triax-curation", mark);
  EXPECT_THAT(curation.run().err, HasSubstr("the curation is finished"));
  EXPECT_THAT(curation.try_run({"--set=decontaminate.tasks.0.data=web"}).err,
              HasSubstr("differs from this one in decontaminate.tasks"));

  remove(curation / "corpus/stats.json");
  curation.write("corpus/.work/read/0-0.json", "of another format");
  EXPECT_THAT(curation.try_run({"--set=seed=1"}).err, HasSubstr("differs from this one in seed"));
  EXPECT_THAT(curation.run().err, HasSubstr("its work is done again"));
  EXPECT_EQ(curation.hashes(), expected);
}

TEST(CurationJob, LeavesAFolderAloneUnlessToldOtherwise) {
  const Curation curation;
  const auto expect_refusal = [&](const Texts& flags, const std::string& message) {
    const auto before = curation.hashes(".");
    const Outcome outcome = curation.try_run(flags);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(curation.hashes("."), before);
  };
  curation.write("web/a.jsonl", json_lines({"one"}));
  curation.write("mine/notes.txt", "notes");
  curation.recipe("[dedup]");
  const std::string table = curation.run().out;
  const Outcome again = curation.run();
  EXPECT_THAT(again.err, HasSubstr("the curation is finished"));
  EXPECT_EQ(again.out, table);

  expect_refusal({"--set=dedup.ngram=3"}, "differs from this one in dedup.ngram");
  expect_refusal({"--set=output=mine", "--overwrite"}, "has files of its own, such as notes.txt");
  expect_refusal({"--set=output=web", "--overwrite"}, "lies in the output folder");
  expect_refusal({"--set=sources=[{name='web', paths='corpus/web'}]", "--overwrite"},
                 "lies in the output folder");
  expect_refusal({"--set=sources=[{name='web', paths='corp*/web/*'}]", "--overwrite"},
                 "skipped 1 in the output folder");
  {
    const FolderLock lock(curation / "corpus");
    expect_refusal({"--overwrite"}, "is in use by another job");
  }
  curation.write("web/b.jsonl", json_lines({"two"}));
  expect_refusal({}, "differs from this one in web's files");

  curation.write("corpus/web/mine.md", "notes");
  curation.run({"--overwrite"});
  EXPECT_EQ(read_file(curation / "corpus/web/mine.md"), "notes");
  EXPECT_EQ(curation.stats()["documents"], 2);
}

TEST(CurationJob, NeverReadsItsOwnOutput) {
  const Curation curation;
  curation.write("a.jsonl", json_lines({"one"}));
  curation.write("recipe.toml", "output = 'corpus'\nsources = [{ name = 'web', paths = '.' }]");
  curation.run();
  curation.run({"--overwrite"});
  EXPECT_EQ(curation.texts(), Texts{"one"});
}

TEST(CurationJob, RefusesBadRecipesBeforeWritingAnything) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one"}));
  for (const auto& [rest, message] : std::map<std::string, std::string>{
           {"[dedupe]", "recipe.toml:3: unknown key dedupe; did you mean dedup?"},
           {"[dedup]\nn_grams = 5", "did you mean dedup.ngram?"},
           {"[dedup]\nthreshold = 80", "recipe.toml:4: dedup.threshold = 80 must be at most 1"},
           {"[dedup]\nfuzzy = false\nngram = 1", "has no meaning with dedup.fuzzy = false"},
           {"dedup = false", "must be a table"},
           {"[clean]\napply_to = ['crawl']", "is not a source; use web"},
           {"[language]\nkeep = ['english']", "is not a language that CLD2 knows"},
           {"[quality]", "needs positives"},
           {"[quality]\npositives = ['web']", "leaves no source to train against"},
           {"[quality]\nmodel = 'recipe.toml'", "fastText"},
           {"[decontaminate]\ntasks = [{ task = 'piqa', data = 'absent' }]", "absent"},
           {"memory = '4 gigs'", "must be a size"},
           {"memory = '20 MiB'", "too little for this recipe; set memory = "},
           {"compress = 'xz'", "must be none or zstd"}}) {
    curation.recipe(rest);
    const Outcome outcome = curation.try_run();
    EXPECT_EQ(outcome.status, 2) << rest;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  curation.recipe("");
  for (const auto* name : {"../up", "stats.json", ".work"}) {
    EXPECT_THAT(
        curation.try_run({fmt::format("--set=sources=[{{name='{}', paths='web'}}]", name)}).err,
        HasSubstr("cannot name a folder of the output"));
  }
  EXPECT_FALSE(exists(curation / "corpus"));
}

TEST(CurationJob, NamesARecordThatDoesNotFitTheMemoryLimitOnAllProcesses) {
  const Curation curation;
  curation.write("web/a.jsonl", json_lines({"one", std::string(20 << 20, 'a')}));
  curation.recipe("memory = '250 MiB'");
  const Outcome outcome = curation.try_run({}, 2);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("a.jsonl:2: a record of"), HasSubstr("raise `memory`")));
  curation.run({"--set=memory=400MiB"});
  EXPECT_EQ(curation.stats()["documents"], 2);
}

TEST(CurationJob, ShowsDocumentsInTheReportAsText) {
  const Curation curation;
  const std::string text = "</td><script>alert('&amp;')</script>";
  curation.write("web/a.jsonl", json_lines({text}) + Json({{"id", "<b>"}, {"text", text}}).dump());
  curation.recipe("[dedup]");
  curation.run();
  EXPECT_THAT(read_file(curation / "corpus/report.html"),
              AllOf(HasSubstr("&#60;script&#62;alert(&#39;&#38;amp;"), Not(HasSubstr("<script")),
                    Not(HasSubstr("<b>")), HasSubstr("1 (less 1 exact duplicate)")));
}

}  // namespace
}  // namespace triax::testing
