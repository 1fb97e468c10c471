#include "corpus/tokens/token_file.h"

#include <sys/resource.h>

#include <csignal>
#include <limits>

#include "base/error.h"
#include "base/hash.h"
#include "base/random.h"
#include "raw_tokens.h"

namespace triax::testing {
namespace {

using namespace corpus;

using Ids = std::vector<int32_t>;

Ids read_document(const TokenFile& file, int64_t document, int64_t vocab_size) {
  const Range places = file.index().document(document);
  Ids ids(places.size());
  file.read(places.begin, ids, vocab_size);
  return ids;
}

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const Path& path : expand_glob(folder / "*")) names.push_back(path.filename());
  return names;
}

void write_documents(const Path& prefix, const std::vector<Ids>& documents, int64_t vocab = 100) {
  TokenFileWriter writer(prefix, {"abc", vocab, 99});
  for (const Ids& ids : documents) {
    writer.append(ids);
    writer.end_document();
  }
  writer.commit();
}

TEST(TokenFileWriter, RepeatsMegatronsFilesByteForByte) {
  const Path theirs = shared_path("tokenizer/megatron-indexed/meg-gpt2-openwebtext_text_document");
  SKIP_WITHOUT(token_path(theirs, ".idx"));
  const TokenFile file(theirs);
  EXPECT_EQ(file.documents(), 1000);
  EXPECT_EQ(file.tokens(), 1'361'845);
  EXPECT_FALSE(file.info());
  file.check_all(5000);

  const TemporaryFolder folder;
  TokenFileWriter writer(folder / "ours", {"abc", 5000, 4999});
  for (int64_t document = 0; document < file.documents(); ++document) {
    const Ids ids = read_document(file, document, 5000);
    const auto text = std::span(ids).first(ids.size() - 1);
    writer.append(text.first(text.size() / 3));
    writer.append(text.subspan(text.size() / 3));
    writer.end_document();
  }
  writer.commit();
  for (const char* ending : {".bin", ".idx"}) {
    EXPECT_TRUE(read_file(token_path(folder / "ours", ending)) ==
                read_file(token_path(theirs, ending)))
        << ending;
  }
}

TEST(TokenFileWriter, DescribesWhatItWroteAndLeavesOutEmptyDocuments) {
  const TemporaryFolder folder;
  const Path prefix = folder / "new földer/web.v2";
  write_documents(prefix, {{1, 2, 3}, {}, {4}});
  EXPECT_THAT(names_in(prefix.parent_path()),
              ::testing::ElementsAre("web.v2.bin", "web.v2.idx", "web.v2.json"));
  const std::string ids = little_endian({1, 2, 3, 99, 4, 99}, 2);
  EXPECT_EQ(read_file(token_path(prefix, ".bin")), ids);
  EXPECT_EQ(read_file(token_path(prefix, ".idx")), (RawIndex{{4, 2}, 8, 2}.bytes()));
  const TokenFileInfo info = TokenFile(prefix).info().value();
  EXPECT_EQ(info.tokenizer_hash, "abc");
  EXPECT_EQ(info.vocab_size, 100);
  EXPECT_EQ(info.end_of_document, 99);
  EXPECT_EQ(info.documents, 2);
  EXPECT_EQ(info.tokens, 6);
  EXPECT_EQ(info.checksum, hash_text(ids));
}

TEST(TokenFileWriter, WidensIdsWhereMegatronDoes) {
  const TemporaryFolder folder;
  for (const int32_t vocab : {65'499, 65'500, 65'530 + 10}) {
    write_documents(folder / "a", {{0, vocab - 1}}, vocab);
    const TokenFile file(folder / "a");
    EXPECT_EQ(file.index().type(), vocab < 65'500 ? TokenType::uint16 : TokenType::int32);
    EXPECT_EQ(read_document(file, 0, vocab), (Ids{0, vocab - 1, 99}));
  }
}

TEST(TokenFileWriter, WritesMoreDocumentsThanItsBuffersHold) {
  const TemporaryFolder folder;
  std::vector<int64_t> lengths;
  TokenFileWriter writer(folder / "a", {"abc", 100, 99});
  for (int document = 0; document < 600'000; ++document) {
    if (document > 0) writer.end_document();  // commit ends the last
    writer.append(Ids(1 + document % 13, 7));
    lengths.push_back(2 + document % 13);
  }
  writer.commit();
  EXPECT_TRUE(read_file(folder / "a.idx") == (RawIndex{lengths, 8, 2}.bytes()));
  TokenFile(folder / "a").check_all(100);
}

TEST(TokenFileWriter, WritesAFileWithoutDocuments) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {});
  const TokenFile file(folder / "a");
  EXPECT_EQ(file.tokens(), 0);
  file.check_all(100);
  file.check_spread(100, 4);
}

TEST(TokenFileWriter, LeavesNothingWithoutCommit) {
  const TemporaryFolder folder;
  for (const int32_t outside_vocabulary : {100, -1}) {
    TokenFileWriter writer(folder / "a", {"abc", 100, 99});
    writer.append(Ids(2'000'000, 5));
    writer.end_document();
    writer.append(Ids{outside_vocabulary});
    EXPECT_THROW(writer.commit(), Error);
  }
  EXPECT_THAT(names_in(folder.path()), ::testing::IsEmpty());
  EXPECT_THAT(refusal([&] { write_documents(folder / "b/", {}); }), HasSubstr("names a folder"));
}

TEST(TokenFileWriter, DoesNotReplaceACorpusOfTheSameName) {
  const TemporaryFolder folder;
  folder.write("a.json", R"({"text": "words"})");
  EXPECT_THAT(refusal([&] { write_documents(folder / "a", {{1}}); }),
              HasSubstr("a.json: does not describe token files"));
  EXPECT_THAT(names_in(folder.path()), ::testing::ElementsAre("a.json"));
}

TEST(TokenFileWriter, KeepsTheOldFilesWhenTheNewOnesDoNotFit) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {{1, 2}});
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(write_documents(folder / "a", std::vector<Ids>(100, {3})), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_EQ(names_in(folder.path()).size(), 3);
  EXPECT_EQ(read_document(TokenFile(folder / "a"), 0, 100), (Ids{1, 2, 99}));
}

TEST(TokenFileWriter, PutsTheOldFilesBackWhenItStopsBetweenFiles) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {{1, 2}});
  remove(folder / "a.json");
  folder.write("a.json/in the way", "");
  EXPECT_THROW(write_documents(folder / "a", {{3, 4}}), Error);
  remove_all(folder / "a.json");
  EXPECT_EQ(read_document(TokenFile(folder / "a"), 0, 100), (Ids{1, 2, 99}));
}

TEST(TokenFile, ReadsEveryTypeAndDocumentsOfSeveralSequences) {
  const TemporaryFolder folder;
  for (const auto& [code, width] : {std::pair(1, 1), {2, 1}, {3, 2}, {4, 4}, {5, 8}, {8, 2}}) {
    const TokenFile file(write_counting(folder, "a", {{2, 0, 1, 3, 1}, code, width, {0, 3, 3, 5}}));
    file.check_all(7);
    ASSERT_EQ(file.documents(), 3);
    EXPECT_EQ(read_document(file, 0, 7), (Ids{0, 1, 2}));
    EXPECT_EQ(read_document(file, 1, 7), Ids{});
    EXPECT_EQ(read_document(file, 2, 7), (Ids{3, 4, 5, 6}));
    EXPECT_THAT(refusal([&] { file.check_all(6); }), HasSubstr("a.bin: token 6 has the id 6"));
  }
}

TEST(TokenFile, RefusesNegativeIdsAndThoseThatWrapToSmallOnes) {
  const TemporaryFolder folder;
  for (const auto& [code, width] : {std::pair(2, 1), {3, 2}, {4, 4}, {5, 8}}) {
    const Path prefix = write_counting(folder, "a", {{3}, code, width}, -1);
    EXPECT_THAT(refusal([&] { TokenFile(prefix).check_all(70'000); }), HasSubstr("the id -1,"));
  }
  const Path prefix = write_counting(folder, "a", {{3}, 5, 8}, int64_t{1} << 32);
  EXPECT_THAT(refusal([&] { TokenFile(prefix).check_all(10); }), HasSubstr("the id 4294967296,"));
}

TEST(TokenFile, ReadsPastFourGibibytes) {
  const TemporaryFolder folder;
  const int64_t longest = std::numeric_limits<int32_t>::max();
  const Path prefix = write_sparse(folder, "a", {{longest, longest, longest, 3}, 8, 2, {0, 3, 4}});
  overwrite(folder / "a.bin", 6 * longest, little_endian({7, 65'535, 9}, 2));
  const TokenFile file(prefix);
  EXPECT_EQ(file.index().document(0), (Range{0, 3 * longest}));
  EXPECT_EQ(read_document(file, 1, 65'536), (Ids{7, 65'535, 9}));
  EXPECT_THAT(refusal([&] { file.check_spread(100, 2); }), HasSubstr("the id 65535"));
}

TEST(TokenFile, NamesEachKindOfDamage) {
  struct Damage {
    const char* file;
    int64_t offset;
    std::string bytes;  // none: the file is cut at the offset
    const char* message;
  };
  // Three documents: lengths at 34, offsets at 46, marks at 70.
  const std::vector<Damage> cases = {
      {"a.idx", 0, "", "a.idx: is damaged: it is cut after 0 bytes"},
      {"a.idx", 20, "", "cut after 20 bytes"},
      {"a.idx", 101, "", "101 bytes do not fit the 3 sequences and 3 documents"},
      {"a.idx", 0, "PK", "a.idx: is not a token index"},
      {"a.idx", 9, "\2", "its version is 2"},
      {"a.idx", 17, "\6", "type code 6"},
      {"a.idx", 25, "\x40", "do not fit"},
      {"a.idx", 38, "\7", "the length of sequence 1 disagrees with the offsets"},
      {"a.idx", 41, "\x80", "sequence 1 has the length -"},
      {"a.idx", 42, "\7",
       "a.bin: is damaged: it has 18 bytes, but the .idx beside it describes 28"},
      {"a.idx", 46, "\2", "does not start at byte 0"},
      {"a.idx", 54, "\7", "impossible offset 7"},
      {"a.idx", 78, "\3", "document 1 ends before it starts"},
      {"a.idx", 78, "\7", "document 1 starts at sequence 7 of 3"},
      {"a.idx", 70, "\1", "do not cover its 3 sequences"},
      {"a.idx", 94, "\2", "in 3 documents, but the .idx beside it has 9 in 4"},
      {"a.bin", 17, "", "a.bin: is damaged: it has 17 bytes"},
      {"a.bin", 18, "xx", "it has 20 bytes"},
      {"a.bin", 2, "\7", "a.bin: is damaged: its checksum"},
      {"a.json", 40, "", "a.json: is damaged"},
  };
  const TemporaryFolder folder;
  for (const Damage& damage : cases) {
    write_documents(folder / "a", {{1, 2}, {3, 4, 5}, {6}});
    if (damage.bytes.empty()) resize_file(folder / damage.file, damage.offset);
    overwrite(folder / damage.file, damage.offset, damage.bytes);
    EXPECT_THAT(refusal([&] { TokenFile(folder / "a").check_all(100); }),
                HasSubstr(damage.message));
  }
}

TEST(TokenFile, ChecksItsDescription) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {{1, 2}});
  const std::string text = read_file(folder / "a.json");
  const auto refusal_with = [&](const std::string& from, const std::string& to) {
    folder.write("a.json", std::string(text).replace(text.find(from), from.size(), to));
    return refusal([&] { TokenFile(folder / "a").tokens(); });
  };
  EXPECT_THAT(refusal_with("\"tokens\": 3", "\"tokens\": 4"), HasSubstr("a.json: counts 4 tokens"));
  EXPECT_THAT(refusal_with("\"version\": 1", "\"version\": 3"), HasSubstr("format version 3"));
  EXPECT_THAT(refusal_with("\"abc\"", "5"), HasSubstr("\"tokenizer_hash\" is missing"));
  folder.write("a.json", "\xef\xbb\xbf" + text + "\r\n");
  EXPECT_EQ(TokenFile(folder / "a").info()->tokenizer_hash, "abc");
}

TEST(TokenFile, TellsItsDescriptionFromACorpusOfAnySize) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {{1, 2}});
  const std::string filler(3 << 20, ' ');
  folder.write("a.json", read_file(folder / "a.json") + filler);
  EXPECT_EQ(TokenFile(folder / "a").info()->tokenizer_hash, "abc");
  for (const std::string& corpus : {std::string(R"({"text": "one"})"), R"({"body": "")" + filler}) {
    folder.write("a.json", corpus);
    EXPECT_FALSE(TokenFile(folder / "a").info());
  }
}

TEST(TokenIndex, EachUnmarkedSequenceIsADocument) {
  const std::string merged = RawIndex{{2, 1, 3}, 8, 2, {0}}.bytes();
  EXPECT_EQ(TokenIndex(merged, "a.idx").documents(), 3);
  EXPECT_EQ(TokenIndex(merged, "a.idx").document(1), (Range{2, 3}));
  const std::string appended = RawIndex{{2, 1, 3, 4}, 8, 2, {0, 2}}.bytes();
  const TokenIndex index(appended, "a.idx");
  EXPECT_EQ(index.documents(), 3);
  EXPECT_EQ(index.document(0), (Range{0, 3}));
  EXPECT_EQ(index.document(2), (Range{6, 10}));
}

TEST(TokenFile, OneThatIsEmptiedWhileOpenEndsTheProcessWithItsName) {
  const TemporaryFolder folder;
  write_documents(folder / "a", {{1, 2}});
  const TokenFile file(folder / "a");
  resize_file(folder / "a.bin", 0);
  std::vector<int32_t> ids(2);
  EXPECT_EXIT(file.read(0, ids, 100), ::testing::ExitedWithCode(2), "a.bin: was cut short");
}

TEST(TokenIndex, NeverAcceptsDocumentsThatDoNotTileTheTokens) {
  const std::string sound = RawIndex{{2, 0, 1, 3, 1}, 8, 2, {0, 3, 3, 5}}.bytes();
  int accepted = 0;
  for (uint64_t trial = 0; trial < 5000; ++trial) {
    std::string bytes = sound;
    for (uint64_t change = 0; change <= trial % 2; ++change) {
      const uint64_t bits = random_bits(trial, change);
      bytes[bits % bytes.size()] = static_cast<char>(trial % 3 == 0 ? bits >> 56 : bits >> 61);
    }
    try {
      const TokenIndex index(bytes, "a.idx");
      int64_t end = 0;
      for (int64_t document = 0; document < index.documents(); ++document) {
        const Range places = index.document(document);
        ASSERT_TRUE(places.begin == end && places.end >= end && places.end <= index.tokens());
        end = places.end;
      }
      ASSERT_EQ(end, index.tokens());
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), ::testing::StartsWith("a.idx: "));
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_LT(accepted, 2500);
}

}  // namespace
}  // namespace triax::testing
