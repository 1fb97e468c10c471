// `triax tokenize` and `triax tokenizer train`, run as a user runs them.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/random.h"
#include "corpus/tokens/token_file.h"
#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/tokenizer_spec.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;

using Words = std::vector<std::string>;

class TextCommands : public ::testing::Test {
 protected:
  Outcome run(Words words) const {
    words.insert(words.begin(), triax_program());
    return run_program(words, folder_.path());
  }

  Outcome succeed(const Words& words) const {
    Outcome outcome = run(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  // The message of a run that must end with status 2 and leave the folder as it was.
  std::string refuse(const Words& words) const {
    const std::map<Path, std::string> before = contents();
    const Outcome outcome = run(words);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(contents() == before) << outcome.err;
    return outcome.err;
  }

  std::map<Path, std::string> contents() const {
    std::map<Path, std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path())) {
      files[entry] = entry.is_regular_file() ? read_file(entry) : "";
    }
    return files;
  }

  std::vector<int32_t> ids_of(const std::string& prefix) const {
    const TokenFile file(folder_ / prefix);
    std::vector<int32_t> ids(file.tokens());
    file.read(0, ids, file.info()->vocab_size);
    return ids;
  }

  void train_small_tokenizer() const {
    folder_.write("small.txt", "the cat sat on the mat\n");
    succeed({"tokenizer", "train", "small.txt", "--vocab-size", "260", "--output", "bpe"});
  }

  TemporaryFolder folder_;
};

TEST_F(TextCommands, ADownloadedFolderGivesEachDocumentOnce) {
  train_small_tokenizer();
  folder_.write("set/a.jsonl", "{\"text\": \"one\"}\n{\"text\": \"two\"}\n");
  folder_.write("set/README.md", "About the set");
  folder_.write("set/LICENSE", "Terms");
  const Words words = {"tokenize", "set",      "set/a.jsonl", "--tokenizer",
                       "bpe",      "--output", "set/tokens",  "--overwrite"};
  for (int run = 0; run < 2; ++run) EXPECT_THAT(succeed(words).out, HasSubstr(" 2 documents"));

  run_program({"gzip", "-k", "set/a.jsonl"}, folder_.path());
  EXPECT_THAT(refuse(words), HasSubstr("counts twice"));
  folder_.write("table.csv", "id,body\n1,one\n");
  EXPECT_THAT(refuse({"tokenize", "table.csv", "--tokenizer", "bpe", "--output", "table"}),
              HasSubstr(R"(table.csv:2: the record has no field "text" (it has "id" and "body"))"));
}

TEST_F(TextCommands, SpecialTokensInMostDocumentsNeedAFlag) {
  train_small_tokenizer();
  const std::string marked = "{\"text\": \"a<|endoftext|>b\"}\n";
  folder_.write("stray.jsonl", marked + "{\"text\": \"c\"}\n");
  folder_.write("chat.jsonl", marked + marked + "{\"text\": \"c\"}\n");
  const auto end_tokens = [&](const std::string& prefix) {
    return std::ranges::count(ids_of(prefix), 259);
  };
  EXPECT_THAT(succeed({"tokenize", "stray.jsonl", "--tokenizer", "bpe", "--output", "a"}).err,
              HasSubstr("1 of 2 documents"));
  EXPECT_EQ(end_tokens("a"), 2);
  Words words = {"tokenize", "chat.jsonl", "--tokenizer", "bpe", "--output", "b", "--overwrite"};
  EXPECT_THAT(refuse(words),
              HasSubstr("<|endoftext|> are in 2 of 3 documents; pass --special-tokens"));
  words.emplace_back("--no-special-tokens");
  succeed(words);
  EXPECT_EQ(end_tokens("b"), 3);
  words.back() = "--special-tokens";
  succeed(words);
  EXPECT_EQ(end_tokens("b"), 5);
}

TEST_F(TextCommands, AByteWithoutATokenIsDamageAtItsLine) {
  train_small_tokenizer();
  std::string json = read_file(folder_ / "bpe/tokenizer.json");
  folder_.write("bpe/tokenizer.json", json.replace(json.find("©"), 2, "unused"));  // the byte 0xa9
  folder_.write("a.txt", "one\ntwo\ncafé\nfour\n");
  folder_.write("a.jsonl", "{\"text\": \"one\"}\n{\"text\": \"two\\ncafé\"}\n");
  EXPECT_THAT(refuse({"tokenize", "a.jsonl", "--tokenizer", "bpe", "--output", "a"}),
              HasSubstr("a.jsonl:2: the tokenizer has no token for"));
  EXPECT_THAT(
      refuse({"tokenize", "a.txt", "--tokenizer", "bpe", "--output", "a"}),
      HasSubstr("a.txt:3: the tokenizer has no token for the byte 0xa9 of the character U+00E9"));
  succeed({"tokenize", "a.txt", "--tokenizer", "bpe", "--output", "a", "--skip-damaged"});
  std::vector<int32_t> ids = ids_of("a");
  ids.pop_back();
  EXPECT_EQ(ids, Tokenizer::load(folder_ / "bpe").encode("one\ntwo\nfour\n"));
}

TEST_F(TextCommands, JsonAsPythonAndPeopleWriteIt) {
  train_small_tokenizer();
  folder_.write("clean.jsonl", R"({"text": "one \ud83d\ude00"})"
                               "\n"
                               R"({"text": "two"})");
  folder_.write("odd.jsonl", R"({"title": "cut \ud83d",)"
                             "\n"
                             R"( "text": "one \ud83d\ude00"})"
                             "\n"
                             R"({"text": "two"})");
  for (const std::string name : {"clean", "odd"}) {
    succeed({"tokenize", name + ".jsonl", "--tokenizer", "bpe", "--output", name});
  }
  EXPECT_EQ(ids_of("odd"), ids_of("clean"));

  folder_.write("stories.txt", "One.\n<|endoftext|>\nTwo.\n");
  const Outcome stories = run_program(
      {triax_program(), "tokenize", "stories.txt", "--tokenizer", "bpe", "--output", "s"},
      folder_.path());
  EXPECT_EQ(stories.status, 2);
  EXPECT_THAT(stories.err, HasSubstr("give the separator"));
}

TEST_F(TextCommands, OutputThatAppearsMeanwhileIsKept) {
  train_small_tokenizer();
  const std::string script =
      "mkfifo slow; $0 tokenize slow --tokenizer bpe --output t & "
      "{ echo mine > t.bin; echo some text; } > slow; wait $!";
  EXPECT_EQ(run_program({"bash", "-c", script, triax_program()}, folder_.path()).status, 2);
  EXPECT_EQ(read_file(folder_ / "t.bin"), "mine\n");
}

TEST_F(TextCommands, OpenWebTextEqualsMegatronsFiles) {
  const Path megatron = shared_path("tokenizer/megatron-indexed");
  SKIP_WITHOUT(megatron);
  for (const std::string threads : {"1", "3"}) {
    succeed({"tokenize", shared_path("text/openwebtext"), "--tokenizer", megatron, "--output",
             threads, "--threads", threads});
    for (const char* ending : {".bin", ".idx"}) {
      EXPECT_TRUE(read_file(token_path(folder_ / threads, ending)) ==
                  read_file(token_path(megatron / "meg-gpt2-openwebtext_text_document", ending)));
    }
  }
}

TEST_F(TextCommands, OpenWebTextHasTheKnownCountUnderGpt2) {
  SKIP_WITHOUT(shared_path("tokenizer/gpt2"));
  const Outcome outcome =
      succeed({"tokenize", shared_path("text/openwebtext/*.jsonl"), "--tokenizer",
               shared_path("tokenizer/gpt2"), "--output", "tokens/web"});
  EXPECT_THAT(outcome.out, HasSubstr("1,054,999 tokens in 1,000 documents"));
  const TokenFileInfo info = *TokenFile(folder_ / "tokens/web").info();
  EXPECT_EQ(info.tokens - info.documents, 1'053'999);
  EXPECT_EQ(info.tokenizer_hash, Tokenizer::load(shared_path("tokenizer/gpt2")).hash());
}

TEST_F(TextCommands, OneLongDocumentGivesTheSameOutputOnAnyThreads) {
  std::string text;
  for (int i = 0; text.size() < 1'500'000; ++i) {
    text += fmt::format("w{:x}{}", random_bits(1, i) % 5000, i % 9 == 0 ? "'s.\n\n  " : " é ");
  }
  folder_.write("long.txt", text);
  for (const std::string threads : {"1", "4"}) {
    succeed({"tokenizer", "train", "long.txt", "--vocab-size", "1000", "--output", threads,
             "--threads", threads});
    succeed(
        {"tokenize", "long.txt", "--tokenizer", "1", "--output", threads, "--threads", threads});
  }
  EXPECT_TRUE(read_file(folder_ / "1/tokenizer.json") == read_file(folder_ / "4/tokenizer.json"));
  const Tokenizer tokenizer = Tokenizer::load(folder_ / "1");
  EXPECT_EQ(tokenizer.vocab_size(), 1000);
  std::vector<int32_t> expected = tokenizer.encode(text);
  expected.push_back(999);
  EXPECT_EQ(ids_of("1"), expected);
  EXPECT_EQ(ids_of("4"), expected);
}

TEST_F(TextCommands, AddedTokensCarryIdsPastSixteenBits) {
  TokenizerSpec spec{.vocabulary = Vocabulary(65'530)};
  for (int32_t id = 0; id < 65'530; ++id) {
    spec.vocabulary.add(id, id < 256 ? spell_byte(id) : fmt::format("token{}", id));
  }
  std::string text;
  for (int32_t id = 65'530; id < 65'539; ++id) {
    text += spec.added_tokens.emplace_back(AddedToken{id, fmt::format("<{}>", id)}).text;
  }
  spec.added_tokens.push_back({65'539, "<|endoftext|>", true});
  folder_.write("tokenizer.json", write_tokenizer(spec));
  folder_.write("a.txt", text);
  succeed({"tokenize", "a.txt", "--tokenizer", "tokenizer.json", "--output", "wide"});
  std::vector<int32_t> expected(10);
  std::iota(expected.begin(), expected.end(), 65'530);
  EXPECT_EQ(ids_of("wide"), expected);
}

TEST_F(TextCommands, OnlyTheEndOfADocumentGetsItsToken) {
  train_small_tokenizer();
  folder_.write("in/quotes", "a<|endoftext|>b\n%\nc\n%\n");
  folder_.write("in/quotes.dat", "");
  const Words words = {"tokenize", "in", "--separator", "%", "--tokenizer", "bpe", "--output", "t"};
  EXPECT_THAT(succeed(words).err, HasSubstr("skipped files: 1 .dat"));
  EXPECT_EQ(std::ranges::count(ids_of("t"), 259), 2);

  Words other = words;
  other.insert(other.end(), {"--overwrite", "--eod-token", "!"});
  succeed(other);
  EXPECT_EQ(ids_of("t").back(), 0);
  other.back() = "<none>";
  EXPECT_THAT(refuse(other), HasSubstr("is not one token"));
}

TEST_F(TextCommands, ExistingFilesAreKept) {
  train_small_tokenizer();
  EXPECT_THAT(refuse({"tokenizer", "train", "small.txt", "--vocab-size", "258", "--output", "bpe"}),
              HasSubstr("--overwrite"));
  for (const std::string ending : {"bin", "idx", "json"}) {
    folder_.write(fmt::format("{0}.{0}", ending), "precious");
    EXPECT_THAT(refuse({"tokenize", "small.txt", "--tokenizer", "bpe", "--output", ending}),
                HasSubstr("--overwrite"));
  }
  folder_.write("web.json", R"({"text": "a"})");
  EXPECT_THAT(
      refuse({"tokenize", "web.json", "--tokenizer", "bpe", "--output", "web", "--overwrite"}),
      HasSubstr("one of the inputs"));
  EXPECT_THAT(refuse({"tokenize", "web.json", "--tokenizer", "bpe", "--output", "bpe/tokenizer",
                      "--overwrite"}),
              HasSubstr("tokenizer's file"));
}

TEST_F(TextCommands, BadInputLeavesNothingBehind) {
  train_small_tokenizer();
  folder_.write("bad.jsonl", "{\"text\": \"good\"}\n{\"text\": \n");
  folder_.write("empty.txt", "");
  for (const Words& command : {Words{"tokenize", "--tokenizer", "bpe"},
                               Words{"tokenizer", "train", "--vocab-size", "258"}}) {
    const auto with = [&](Words words, const std::string& output = "new/deep/out") {
      words.insert(words.begin(), command.begin(), command.end());
      words.insert(words.end(), {"--output", output});
      return words;
    };
    EXPECT_THAT(refuse(with({"bad.jsonl"})), HasSubstr("bad.jsonl:2: "));
    EXPECT_THAT(refuse(with({"empty.txt"})), HasSubstr("no document has any text"));
    EXPECT_THAT(refuse(with({"missing.txt"})), HasSubstr("missing.txt: no such file"));
    EXPECT_THAT(refuse(with({"small.txt", "--threads", "0"})), HasSubstr("--threads"));
    EXPECT_THAT(refuse(with({"small.txt"}, "empty.txt/out")), HasSubstr("another --output"));
    EXPECT_THAT(succeed(with({"bad.jsonl", "--skip-damaged"}, command[0])).err,
                HasSubstr("skipped damaged parts: 1"));
  }
}

TEST_F(TextCommands, AnInterruptionLeavesNothingBehind) {
  train_small_tokenizer();
  const std::string script =
      R"(yes some words | "$0" tokenize /dev/stdin --tokenizer bpe --output o/t &
    until ls o/t.bin* || ! kill -0 $!; do sleep 0.01; done; kill $!; wait $!)";
  const Outcome outcome = run_program({"sh", "-c", script, triax_program()}, folder_.path());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("interrupted"));
  EXPECT_FALSE(exists(folder_ / "o"));
}

TEST_F(TextCommands, TrainingExplainsASmallerVocabulary) {
  folder_.write("a.txt", "ab");
  EXPECT_THAT(refuse({"tokenizer", "train", "a.txt", "--vocab-size", "256", "--output", "bpe"}),
              HasSubstr("use 257"));
  EXPECT_THAT(
      succeed({"tokenizer", "train", "a.txt", "--vocab-size", "300", "--output", "bpe"}).err,
      HasSubstr("only 258 of the 300 tokens"));
}

}  // namespace
}  // namespace triax::testing
