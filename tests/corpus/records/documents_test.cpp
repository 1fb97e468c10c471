// Finding and reading documents, in the forms in which people keep them.
#include "corpus/records/documents.h"

#include <fmt/core.h>

#include "base/machine.h"
#include "base/random.h"
#include "corpus/records/text_stream.h"
#include "model/tokenizer/text_support.h"
#include "support/compressing.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;

using Documents = std::vector<std::string>;

struct Collected {
  Documents documents{""};  // the last is the open one
  size_t longest_part = 0;
  ReadCounts counts;
};

struct CollectingWorker : DocumentWorker {
  void add(std::string_view text, TextPart part) override {
    parts.emplace_back(text, part.ends_document);
  }
  void deliver() override {
    for (const auto& [text, ends_document] : parts) {
      all->documents.back() += text;
      all->longest_part = std::max(all->longest_part, text.size());
      if (ends_document && !all->documents.back().empty()) all->documents.emplace_back();
    }
    parts.clear();
  }

  Collected* all = nullptr;
  std::vector<std::pair<std::string, bool>> parts;
};

Collected collect(const Path& name, std::string_view bytes, const ReadOptions& options = {},
                  int threads = 1) {
  const TemporaryFolder folder;
  Collected all;
  std::vector<CollectingWorker> workers(threads);
  std::vector<DocumentWorker*> addresses;
  for (CollectingWorker& worker : workers) {
    worker.all = &all;
    addresses.push_back(&worker);
  }
  const Tokenizer cutter = train_on("", min_trained_vocab_size);
  all.counts = read_documents(
      find_input_files({folder.write(name, bytes)}), options,
      [&](std::string_view text) { return cutter.last_safe_cut(text); }, addresses, "reading");
  EXPECT_EQ(all.documents.back(), "") << "a document was left open";
  all.documents.pop_back();
  EXPECT_EQ(all.counts.documents, all.documents.size());
  return all;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string numbered_records(int count) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += fmt::format("{{\"text\": \"record {}\"}}\n", i);
  return lines;
}

TEST(JsonDocuments, EveryFormGivesTheSameDocuments) {
  const std::string first = R"({"id": 1, "text": "é \"]}😀"})";
  const std::string second = R"({"text": "b\r\n\ud83d\ude00"})";
  const std::string clean = first + "\n" + second + "\n";
  const std::u16string wide =
      uR"({"text": "é \"]}😀"})"
      u"\r\n"
      uR"({"text": "b\r\n😀"})";
  const std::vector<std::string> forms = {
      clean,
      "\ufeff" + first + "\r\n\r\n \t\r\n\ufeff" + second,
      first + "\r" + second + "\r",
      "[" + first + "," + second + "]",
      "\n[\n  " + replaced(first, ", ", ",\n") + ",\n  " + second + "\n]\n",
      replaced(first, "{", "{\n") + replaced(second, "{", "{\n"),
      replaced(clean, "1", "[NaN, -Infinity, 123456789012345678901234567890]"),
      clean + R"({"text": ""})",
      utf16(wide, false),
      gzip_member(utf16(wide, true)),
      gzip_member(clean.substr(0, 9)) + gzip_member("") + gzip_member(clean.substr(9)) +
          std::string(9, '\0'),
      zstd_frame(clean.substr(0, 9)) + zstd_frame(clean.substr(9))};
  for (const char* name : {"a b.jsonl", "a.JSON.gz", "no-ending"}) {
    for (const std::string& form : forms) {
      EXPECT_EQ(collect(name, form).documents, (Documents{"é \"]}😀", "b\r\n😀"})) << form;
    }
  }
  EXPECT_EQ(collect("a.jsonl", R"({"body": "x"})", {.text_field = "body"}).documents,
            Documents{"x"});
}

TEST(JsonDocuments, DamageIsFatalWithItsLineOrSkippedAndCounted) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"text": "cut)", "not closed"},
      {R"({"text": "a"} x)", "not valid JSON"},
      {"{\"text\": \"\xe9\"}", "not valid UTF-8"},
      {R"({"text": "\ud800"})", "lone surrogate"},
      {R"({"text": "\udc00"})", "lone surrogate"},
      {R"({"text": null})", "is null, not a string"},
      {R"({"id": 1, "body": "a"})", R"(no field "text" (it has "id" and "body"))"},
      {"7", "not a JSON object"},
      {R"({"text": "x", "text": "y"})", R"x(both "text" (field 1) and "text" (field 2))x"},
      {R"({"Text": "x", "TEXT": "y"})", R"x(both "Text" (field 1) and "TEXT")x"},
      {std::string(5000, '['), "JSON"}};
  for (const auto& [line, cause] : cases) {
    const std::string file = "{\"text\": \"a\"}\n\n" + line + "\n{\"text\": \"b\"}\n";
    const std::string message = refusal([&] { collect("a.jsonl", file); });
    EXPECT_THAT(message, HasSubstr("a.jsonl:3: "));
    EXPECT_THAT(message, HasSubstr(cause));
    const Collected kept = collect("a.jsonl", file, {.skip_damaged = true});
    EXPECT_EQ(kept.documents, (Documents{"a", "b"}));
    EXPECT_EQ(kept.counts.damaged, 1);
  }
  EXPECT_THAT(refusal([] { collect("a.json", "[\n{\"text\": \"a\"},\n"); }),
              HasSubstr("a.json:3: the JSON is cut off"));
}

TEST(JsonDocuments, DamagedCompressionKeepsOnlyWholeRecords) {
  const std::string lines = numbered_records(30'000);
  const Documents all = collect("a.jsonl", lines).documents;
  for (const std::string& packed : {gzip_member(lines), zstd_frame(lines)}) {
    EXPECT_EQ(collect("a.jsonl", packed).documents, all);
    const std::string cut = packed.substr(0, packed.size() / 2);
    EXPECT_THAT(refusal([&] { collect("a.jsonl", cut); }), HasSubstr("data is cut off"));
    EXPECT_THAT(refusal([&] { collect("a.jsonl", packed + "rubbish"); }), HasSubstr("is damaged"));
    const Collected kept = collect("a.jsonl", cut, {.skip_damaged = true});
    EXPECT_EQ(kept.counts.damaged, 1);
    ASSERT_GT(kept.documents.size(), 1000);
    EXPECT_TRUE(std::equal(kept.documents.begin(), kept.documents.end(), all.begin()));
  }
}

// One letter differs from what the checksum was made of.
std::string changed_member(const std::string& text) {
  std::string member = deflated(text, MAX_WBITS + 16, 0);
  member[member.find("record")] = 'R';
  return member;
}

TEST(Members, OneThatFailsItsChecksumIsDroppedAndTheOthersAreKept) {
  const std::string a = "{\"text\": \"a\"}\n";
  const std::string b = "{\"text\": \"b\"}\n";
  // The second is too large to be held.
  const std::string padding = repeated(std::string(1 << 20, ' ') + "\n", 5);
  for (const std::string& text : {numbered_records(3), numbered_records(3) + padding}) {
    std::string frame = zstd_frame(text);
    frame.back() ^= 1;
    const std::string member = gzip_member(text);
    for (const std::string& file :
         {gzip_member(a) + changed_member(text) + gzip_member(b),
          changed_member(text) + gzip_member(a + b), gzip_member(a + b) + changed_member(text),
          zstd_frame(a) + frame + zstd_frame(b),
          gzip_member(a) + deflated(text, MAX_WBITS + 16, 0).substr(0, 40) + gzip_member(b)}) {
      const Collected kept = collect("nameless", file, {.skip_damaged = true});
      EXPECT_EQ(kept.documents, (Documents{"a", "b"}));
      EXPECT_EQ(kept.counts.damaged, 1);
      EXPECT_NE(refusal([&] { collect("a.jsonl", file); }), "");
    }
    EXPECT_EQ(collect("a.jsonl", gzip_member(a) + member + gzip_member(b), {.skip_damaged = true})
                  .documents,
              (Documents{"a", "record 0", "record 1", "record 2", "b"}));
  }
}

TEST(Members, LinesThatLiePartlyInADamagedOneAreDropped) {
  const std::string file =
      gzip_member("text,id\na,1\nb") + changed_member("b,2\nrecord") + gzip_member("s,3\nd,4\n");
  EXPECT_EQ(collect("a.csv", file, {.skip_damaged = true}).documents, (Documents{"a", "d"}));
  EXPECT_EQ(collect("a.txt", file, {.skip_damaged = true}).documents,
            (Documents{"text,id\na,1\n", "d,4\n"}));
}

TEST(Members, TheLimitOfAWholeTextIsFoundWithoutHoldingIt) {
  const TemporaryFolder folder;
  const Path file = folder.write("a.zst", repeated(zstd_frame(std::string(1 << 20, 'x')), 1500));
  const int64_t before = peak_resident_memory();
  EXPECT_THAT(refusal([&] { read_whole_text(file); }), HasSubstr("passes the limit of 1"));
  EXPECT_LT(peak_resident_memory() - before, 500 << 20);
}

TEST(JsonDocuments, ThreadsKeepTheOrderAndReportTheFirstDamage) {
  const std::string lines = numbered_records(100'000);
  const Documents documents = collect("a.jsonl", lines, {}, 5).documents;
  ASSERT_EQ(documents.size(), 100'000);
  for (size_t i = 0; i < documents.size(); ++i)
    ASSERT_EQ(documents[i], fmt::format("record {}", i));
  const std::string damaged = lines + repeated("x\n", 100'000);
  EXPECT_THAT(refusal([&] { collect("a.jsonl", damaged, {}, 5); }), HasSubstr(":100001: "));
}

TEST(PlainDocuments, AFileIsOneDocumentUnlessASeparatorSplitsIt) {
  EXPECT_EQ(collect("a", "\ufeff[one]\r\n%\r\ntwo\r\n").documents, Documents{"[one]\n%\ntwo\n"});
  const ReadOptions percent{.separator = "%"};
  for (const char* file :
       {" a\n\n5%\n%\n%b\n", "%\n\n a\n\n5%\n\n% \n%\n%b\n%", " a\r\n\r\n5%\r\n%\r\n%b"}) {
    EXPECT_EQ(collect("a", file, percent).documents, (Documents{" a\n\n5%", "%b"})) << file;
  }
  EXPECT_EQ(collect("a.txt", "a\nb\n\n \nc\n", {.separator = ""}).documents,
            (Documents{"a\nb", "c"}));
}

TEST(PlainDocuments, LongDocumentsArriveInBoundedParts) {
  Documents documents = {repeated("one line ", 200'000) + ".",
                         repeated("END x\nEND😀\n", 99'999) + "."};
  for (int i = 0; i < 3000; ++i)
    documents.push_back(repeated("word\n", random_bits(3, i) % 200) + "END.");
  std::string file;
  for (const std::string& document : documents) file += document + "\nEND\n";
  for (const int threads : {1, 3}) {
    const Collected split = collect("a.txt", file, {.separator = "END"}, threads);
    EXPECT_TRUE(split.documents == documents);
    const Collected whole = collect("a.txt", file, {}, threads);
    EXPECT_TRUE(whole.documents == Documents{file});
    EXPECT_LT(std::max(split.longest_part, whole.longest_part), 400'000);
  }
}

TEST(PlainDocuments, CharactersAndLineEndsMaySpanBlocks) {
  std::u16string wide;
  for (int i = 0; i < 100'000; ++i) wide += u"a😀\r\n";
  EXPECT_TRUE(collect("a.txt", utf16(wide, false)).documents ==
              Documents{repeated("a😀\n", 100'000)});
}

TEST(PlainDocuments, DamageIsReportedByLine) {
  const std::string lines = repeated("some words\n", 50'000);
  const std::string file = lines + "caf\xe9\nend";
  EXPECT_THAT(refusal([&] { collect("a.txt", file); }), HasSubstr("a.txt:50001: the byte 0xE9"));
  EXPECT_TRUE(collect("a.txt", file, {.skip_damaged = true}).documents == Documents{lines + "end"});
  const std::u16string lone = {u'a', u'\n', 0xd800, u'b'};
  EXPECT_THAT(refusal([&] { collect("a.txt", utf16(lone, true)); }), HasSubstr("a.txt:2: "));
  EXPECT_THAT(refusal([] { collect("a.bin", std::string("\177ELF\0\0", 6)); }),
              HasSubstr("not text"));

  const std::string packed = gzip_member(lines);
  const std::string cut = packed.substr(0, packed.size() - 100);
  const Documents kept = collect("a.txt.gz", cut, {.skip_damaged = true}).documents;
  ASSERT_EQ(kept.size(), 1);
  EXPECT_TRUE(lines.starts_with(kept[0]) && kept[0].ends_with('\n'));
}

TEST(PlainDocuments, TextWithNoPlaceToCutIsRefusedAtTheLimit) {
  const std::string endless = repeated(zstd_frame(std::string(1 << 20, '^')), 10'000);
  EXPECT_THAT(refusal([&] { collect("a.txt", endless); }), HasSubstr("limit of 64"));
}

TEST(TableDocuments, EveryDialectGivesTheSameText) {
  const Documents wanted = {"one, \"two\"\nthree", "é"};
  const std::string csv = "id,text\n1,\"one, \"\"two\"\"\nthree\"\n2,é\n";
  for (const std::string& form :
       {csv, gzip_member(csv), "\xef\xbb\xbf" + csv, "sep=,\n" + csv, "\n\n" + csv + ",\n\n",
        std::string("ID;Text;\r\n1;\"one, \"\"two\"\"\r\nthree\";\r\n2;é;"),
        std::string("\"id\", \"text\"\n1, \"one, \"\"two\"\"\nthree\"\n2, é\n"),
        utf16(u"text\tid\n\"one, \"\"two\"\"\nthree\"\t1\né\t2\n", true)}) {
    EXPECT_EQ(collect("a.csv", form).documents, wanted) << form;
  }
  EXPECT_EQ(collect("a.tsv", "text\n\"Hi,\" I said\n").documents, Documents{"\"Hi,\" I said"});
  EXPECT_EQ(collect("a.csv", "").documents, Documents{});
}

TEST(TableDocuments, TitlesAndCommentsMayLieAboveTheHeader) {
  for (const std::string above :
       {"Reviews\n\n", "Text\n", "Reviews,\n,\n", "Reviews, all shops\n", "Exported,2024-01-01\n",
        "# It's \"raw\n# columns: id, text\n", "sep=,\n\"A; B\"\n"}) {
    EXPECT_EQ(collect("a.csv", above + "id,text\n1,a\n2,text\n").documents,
              (Documents{"a", "text"}))
        << above;
  }
  EXPECT_EQ(collect("a.csv", "One, two, three\nid;text\n1;a, b\n").documents, Documents{"a, b"});
  EXPECT_EQ(collect("a.csv", "#,text\n1,a\n2,text\n").documents, (Documents{"a", "text"}));
  EXPECT_EQ(collect("a.tsv", "text\na, b\nc, text\n").documents, (Documents{"a, b", "c, text"}));
  EXPECT_THAT(refusal([] { collect("a.csv", "id,kind,body\n1,text,a\n2,song,b\n"); }),
              HasSubstr("no field \"text\""));
  EXPECT_THAT(refusal([] { collect("a.csv", "text,id,text\na,1,b\n"); }),
              HasSubstr("(field 1) and \"text\" (field 3)"));
}

TEST(TableDocuments, AStrayQuoteTakesInNoRows) {
  EXPECT_EQ(collect("a.tsv", "id\ttext\n7\t\"Go on\n8\tb\n9\tA 5\"\n10\td\n").documents,
            (Documents{"\"Go on", "b", "A 5\"", "d"}));
  for (const char* file : {"id\ttext\nx\t\"Go on\ny\tA 5\"\n", "id,text\n1,\"Go on\n2,A 5\"\n"}) {
    EXPECT_THAT(refusal([&] { collect("a.csv", file); }),
                HasSubstr("a.csv:2: a quote on this line"));
  }
  EXPECT_EQ(collect("a.tsv", "id\ttext\n1\t\"a\nb\"\n2\t\"if c:\n\td\"\n").documents,
            (Documents{"a\nb", "if c:\n\td"}));
  EXPECT_EQ(collect("a.csv", "id,text\n1,\"Dear Al\nyes, please\"\n").documents,
            Documents{"Dear Al\nyes, please"});
}

TEST(PlainDocuments, ACrawlIsNotTakenForProse) {
  EXPECT_THAT(refusal([] { collect("a.arc.gz", gzip_member("filedesc://a.arc 0.0.0.0\n")); }),
              HasSubstr("is an ARC file"));
  EXPECT_THAT(refusal([] { collect("crawl", "WARC/1.0\r\n"); }), HasSubstr("is a WARC file"));
}

TEST(InputFiles, ASavedDataSetIsTheFilesThatItsStateLists) {
  const TemporaryFolder folder;
  folder.write("set/state.json", R"({"_data_files": [{"filename": "data-0.arrow"}]})");
  folder.write("set/cache-1f.arrow", "");
  EXPECT_THAT(refusal([&] { find_input_files({folder.path()}); }),
              HasSubstr("data-0.arrow: is missing"));
  const Path data = folder.write("set/data-0.arrow", "");
  EXPECT_EQ(find_input_files({folder.path()}).files, std::vector{data});
}

TEST(InputFiles, ACorpusWhoseStatsListNoPartsIsCheckedByItsDocuments) {
  const TemporaryFolder folder;
  folder.write(curation_mark, "");
  folder.write(curation_stats,
               R"({"sources": {"web": {"documents": 3}, "none": {"documents": 0}}})");
  const std::vector<Path> parts = {
      folder.write("web/part-000000.jsonl.zst", zstd_frame(numbered_records(2))),
      folder.write("web/part-000002.jsonl.zst", zstd_frame(numbered_records(1)))};
  folder.write("web/part-000000 copy.jsonl", "");
  folder.write("web.bak/part-000000.jsonl", "");
  EXPECT_EQ(find_input_files({folder.path()}).files, parts);
  EXPECT_EQ(find_input_files({folder / "web/"}).files, parts);
  remove(parts[0]);
  for (const Path& input : {folder.path(), folder / "web"}) {
    EXPECT_THAT(refusal([&] { find_input_files({input}); }),
                HasSubstr("part-000000.jsonl or part-000001.jsonl is missing"));
  }
}

TEST(TableDocuments, RowsMayCrossBlocksAnywhere) {
  Documents wanted;
  std::string csv = "text,id\n";
  for (int i = 0; i < 3000; ++i) {
    const int pairs = static_cast<int>(random_bits(2, i) % (i == 77 ? 300'000 : 200));
    wanted.push_back("a" + repeated("\"\n", pairs));
    csv += "\"a" + repeated("\"\"\n", pairs) + "\",7\n";
  }
  EXPECT_TRUE(collect("a.csv", csv, {}, 3).documents == wanted);
}

TEST(TableDocuments, DamageIsReportedByLine) {
  const std::string csv = "id,text\n1,\"a\nb\"\n2,c,d\n3,caf\xe9\n4,e\n5,\"f\n";
  EXPECT_THAT(refusal([&] { collect("a.csv", csv); }),
              HasSubstr("a.csv:4: the row has 3 cells, but line 1 has 2"));
  const Collected kept = collect("a.csv", csv, {.skip_damaged = true});
  EXPECT_EQ(kept.documents, (Documents{"a\nb", "e"}));
  EXPECT_EQ(kept.counts.damaged, 3);
}

TEST(InputFiles, AFolderIsSortedAndItsOtherFilesAreCounted) {
  const TemporaryFolder folder;
  for (const char* name : {"b.txt", "a/z.jsonl.zst", "a/y.JSONL", "art", "art.dat", "law.dat",
                           ".git/x.txt", "stats.json", "report.html"}) {
    folder.write(name, "text");
  }
  folder.write("program", std::string("\177ELF\0", 5));
  create_directory_symlink(folder.path(), folder / "a/loop");
  const InputFiles found = find_input_files({folder.path(), folder / "l*.dat"});
  EXPECT_EQ(found.files, (std::vector{folder / "a/y.JSONL", folder / "a/z.jsonl.zst",
                                      folder / "art", folder / "b.txt", folder / "law.dat"}));
  EXPECT_EQ(found.bytes, 20);
  EXPECT_EQ(describe_skipped(found.skipped),
            "2 .dat, 1 .html, 1 binary, 1 hidden and 1 stats.json");

  EXPECT_THAT(refusal([&] { find_input_files({folder / "*.csv"}); }), HasSubstr("no such file"));
  folder.write("other/a.xlsx", "");
  EXPECT_THAT(refusal([&] { find_input_files({folder / "other"}); }), HasSubstr("1 .xlsx"));
}

}  // namespace
}  // namespace triax::testing
