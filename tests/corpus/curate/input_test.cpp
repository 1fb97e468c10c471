// What `triax curate` makes of records in segments, and of a corpus that has lost a part.
#include <fmt/core.h>

#include "corpus/curate/curation.h"
#include "corpus/records/input_files.h"

namespace triax::testing {
namespace {

std::string warc_segment(const std::string& id, int number, const std::string& block,
                         int total = 0) {
  const std::string header = number == 1 ? "resource\r\nContent-Type: text/plain\r\nWARC-Record-ID"
                                         : "continuation\r\nWARC-Segment-Origin-ID";
  return fmt::format(
      "WARC/1.1\r\nWARC-Type: {}: <{}>\r\nWARC-Segment-Number: {}\r\n{}Content-Length: "
      "{}\r\n\r\n{}\r\n\r\n",
      header, id, number, total > 0 ? fmt::format("WARC-Segment-Total-Length: {}\r\n", total) : "",
      block.size(), block);
}

TEST(Segments, AreJoinedAcrossFilesAndAPageThatLacksOneIsDamaged) {
  for (const std::string part_size : {"4 KiB", "1 MiB"}) {
    const Curation curation;
    curation.recipe("part_size = \"" + part_size + "\"\n");
    curation.write("web/1.warc",
                   warc_segment("a", 1, "one ") + warc_segment("b", 1, "cut ") +
                       warc_segment("a", 2, "page", 8) + warc_segment("b", 3, "page", 12) +
                       warc_segment("z", 2, "alone", 9) + warc_segment("c", 1, "in "));
    curation.write("web/2.warc", warc_segment("c", 2, "three "));
    curation.write("web/3.warc", warc_segment("c", 3, "files", 14));
    const Outcome outcome = curation.run();
    EXPECT_EQ(curation.texts(), (Texts{"one page", "in three files"}));
    EXPECT_THAT(outcome.err, HasSubstr("segment 2 is missing"));
    EXPECT_THAT(outcome.err, HasSubstr("segment 1 is missing"));
    EXPECT_EQ(curation.account("read")["reasons"]["damaged"], 2);
  }
}

TEST(Corpus, NamesThePartThatItHasLost) {
  const Curation curation;
  curation.recipe("part_size = \"4 KiB\"\n");
  curation.write("web/1.jsonl", json_lines({"a"}));
  curation.write("web/2.jsonl", json_lines({"b"}));
  curation.run();
  copy(curation / "corpus/web", curation / "corpus/web.bak");
  const std::vector<Path> parts = corpus::find_input_files({curation / "corpus"}).files;
  ASSERT_EQ(parts.size(), 2);
  remove(parts[1]);
  EXPECT_THAT(refusal([&] { corpus::find_input_files({curation / "corpus"}); }),
              HasSubstr("web/part-000001.jsonl: is missing"));
  EXPECT_THAT(curation.try_run().err, HasSubstr("web/part-000001.jsonl: is missing"));
}

}  // namespace
}  // namespace triax::testing
