#include "corpus/web/warc.h"

#include <fmt/core.h>

#include <set>

#include "corpus/web/http.h"
#include "support/compressing.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

std::string warc_record(const std::string& id, const std::string& block, int64_t length_error = 0) {
  return fmt::format(
      "WARC/1.1\r\nWARC-Type: resource\r\nWARC-Record-ID: <{}>\r\nContent-Length: {}\r\n\r\n"
      "{}\r\n\r\n",
      id, std::ssize(block) + length_error, block);
}

std::vector<WarcRecord> all_records(const Path& file) {
  WarcReader reader(file);
  std::vector<WarcRecord> records;
  while (std::optional<WarcRecord> record = reader.next()) records.push_back(std::move(*record));
  EXPECT_EQ(reader.stored_bytes_read(), file_size(file));
  return records;
}

class Warc : public ::testing::Test {
 protected:
  std::vector<WarcRecord> read(const std::string& bytes) const {
    return all_records(folder_.write("crawl", bytes));
  }

  // The ids in a row, with "!" for damage.
  std::string outline(const std::string& bytes) const {
    std::string ids;
    for (const WarcRecord& record : read(bytes)) ids += record.damage.empty() ? record.id : "!";
    return ids;
  }

  TemporaryFolder folder_;
  const std::string text_ = random_letters(300);
  const std::string a_ = warc_record("a", "first");
  const std::string b_ = warc_record("b", text_);
  const std::string c_ = warc_record("c", "");
};

TEST_F(Warc, ReadsFieldsInAnyCaseFoldedAndWithBareLineFeeds) {
  const auto records = read(
      "WARC/1.0\nwarc-type: Response\nWARC-RECORD-ID:<urn:x>\nWARC-Target-URI: <http://a/\xe9>\n"
      "WARC-Date: 2020\nContent-Type: application/http;\n\tmsgtype=response\n"
      "WARC-Truncated: length\ncontent-length: 3\n\na\nb\n\n");
  ASSERT_EQ(records.size(), 1);
  const WarcRecord& record = records[0];
  EXPECT_EQ(record.damage, "");
  EXPECT_EQ(record.type, "response");
  EXPECT_EQ(record.id, "urn:x");
  EXPECT_EQ(record.url, "http://a/\ufffd");
  EXPECT_EQ(record.date, "2020");
  EXPECT_EQ(record.content_type, "application/http; msgtype=response");
  EXPECT_TRUE(record.truncated);
  EXPECT_EQ(record.block, "a\nb");
}

TEST_F(Warc, EveryKindOfStorageGivesTheSameRecordsAtDistinctPlaces) {
  // The block holds a record, which must stay inside it.
  const std::string block = random_letters(200'000) + a_;
  const std::string b = warc_record("b", block);
  const std::string whole = a_ + b + c_;
  const std::string dictionary =
      "\x5d\x2a\x4d\x18" + std::string("\x40\0\0\0", 4) + a_.substr(0, 64);
  for (const std::string& file :
       {whole, gzip_member(whole), zstd_frame(whole),
        gzip_member(a_) + gzip_member(b) + gzip_member("") + gzip_member(c_) + std::string(9, '\0'),
        zstd_frame(a_) + zstd_frame(b) + zstd_frame(c_),
        dictionary + zstd_frame(whole, a_.substr(0, 64)),
        gzip_member(whole.substr(0, 3)) + gzip_member(whole.substr(3, 999)) +
            gzip_member(whole.substr(1002))}) {
    ASSERT_EQ(outline(file), "abc");
    const auto records = read(file);
    EXPECT_TRUE(records[1].block == block);
    EXPECT_EQ((std::set{records[0].place, records[1].place, records[2].place}).size(), 3);
  }
  EXPECT_EQ(read(whole)[1].place, fmt::format("byte {}", a_.size()));
  EXPECT_EQ(read(gzip_member(whole))[1].place, fmt::format("byte 0+{}", a_.size()));
}

TEST_F(Warc, AMemberDamagedAnywhereCostsOnlyItsRecord) {
  using Packer = std::string (*)(const std::string&);
  const Packer stored = [](const std::string& bytes) { return deflated(bytes, MAX_WBITS + 16, 0); };
  const Packer zstd = [](const std::string& bytes) { return zstd_frame(bytes); };
  for (const Packer pack : {gzip_member, stored, zstd}) {
    const std::string first = pack(a_);
    const std::string middle = pack(b_);
    const std::string last = pack(c_);
    for (size_t at = 0; at < middle.size(); ++at) {
      std::string changed = middle;
      changed[at] ^= 1 << at % 8;
      const auto records = read(fmt::format("{}{}{}", first, changed, last));
      ASSERT_EQ(records.size(), 3) << at;
      EXPECT_EQ(records[0].id + records[2].id, "ac") << at;
      EXPECT_EQ(records[1].place, fmt::format("byte {}", first.size())) << at;
      // Some bits, such as those of gzip's time stamp, do not matter.
      EXPECT_TRUE(!records[1].damage.empty() || records[1].block == text_) << at;
      if (at == 0) continue;
      EXPECT_EQ(outline(fmt::format("{}{}{}", first, middle.substr(0, at), last)), "a!c") << at;
      EXPECT_EQ(outline(first + middle.substr(0, at)), "a!") << at;
    }
  }
}

TEST_F(Warc, ALargeRecordWaitsForItsChecksum) {
  // Around the size of a decoded piece, where the checksum comes in a piece of its own.
  for (size_t size = 65'536 - 90; size < 65'536 - 70; ++size) {
    std::string middle = gzip_member(warc_record("b", random_letters(size)));
    middle[middle.size() - 6] ^= 1;
    const auto records = read(gzip_member(a_) + middle + gzip_member(c_));
    ASSERT_EQ(records.size(), 3);
    EXPECT_THAT(records[1].damage, HasSubstr("gzip data is damaged"));
  }
}

TEST_F(Warc, NoRecordOfAMemberThatFailsItsChecksumIsKept) {
  std::string bad = gzip_member(a_ + b_ + a_);
  bad[bad.size() - 6] ^= 1;
  EXPECT_EQ(outline(bad + gzip_member(c_)), "!c");
}

TEST_F(Warc, ZstdMayHaveALongWindow) {
  // A frame's header with a window of 2 GiB, and one block that is not compressed.
  const std::string header("\x28\xb5\x2f\xfd\0\xa8", 6);
  const size_t block = a_.size() << 3 | 1;
  EXPECT_EQ(outline(header + static_cast<char>(block) + static_cast<char>(block >> 8) + '\0' + a_),
            "a");
}

TEST_F(Warc, DamageAtTheStartAndInNeighboursIsCounted) {
  std::string bad = gzip_member(b_);
  bad[bad.size() - 6] ^= 1;
  EXPECT_EQ(outline(gzip_member(a_) + bad + bad + gzip_member(c_)), "a!!c");
  EXPECT_EQ(outline(gzip_member(a_).substr(1) + gzip_member(c_)), "!c");
  EXPECT_EQ(outline(a_.substr(1) + c_), "!c");
  EXPECT_EQ(outline(random_letters(100'000)), "!");
  EXPECT_EQ(outline(""), "");
  EXPECT_THAT(refusal([&] { WarcReader(folder_ / "none"); }), HasSubstr("none: cannot open"));
}

TEST_F(Warc, AWrongLengthCostsOnlyItsRecord) {
  for (const int64_t error : {-400L, -20L, -1L, 10L, 50L, 5'000L, 1L << 40}) {
    const std::string wrong = warc_record("b", text_ + ".", error);
    EXPECT_EQ(outline(a_ + wrong + c_ + a_), "a!ca") << error;
    EXPECT_EQ(outline(gzip_member(a_ + wrong + c_ + a_)), "a!ca") << error;
    EXPECT_EQ(outline(gzip_member(a_) + gzip_member(wrong) + gzip_member(c_)), "a!c") << error;
  }
}

TEST_F(Warc, ARecordCutAnywhereIsReportedOnce) {
  for (size_t size = 1; size < b_.size() - 4; ++size) {
    EXPECT_EQ(outline(a_ + b_.substr(0, size)), "a!") << size;
    if (size < 100) {
      EXPECT_EQ(outline(a_ + b_.substr(0, size) + c_), "a!c") << size;
    }
  }
  const std::string packed = gzip_member(a_ + c_ + b_);
  EXPECT_EQ(outline(packed.substr(0, packed.size() - 50)), "ac!");
}

TEST_F(Warc, SkipsABlockOverTheLimit) {
  const std::string mebibyte = gzip_member(std::string(1 << 20, 'x'));
  std::string file = gzip_member("WARC/1.0\r\nWARC-Type: a\r\nContent-Length: 68157440\r\n\r\n");
  for (int i = 0; i < 65; ++i) file += mebibyte;
  const auto records = read(file + gzip_member("\r\n\r\n" + c_));
  ASSERT_EQ(records.size(), 2);
  EXPECT_THAT(records[0].damage, HasSubstr("limit of 64 MiB"));
  EXPECT_EQ(records[1].id, "c");
}

// Quadratic work would take these past the time limit of a test.
TEST_F(Warc, FilesOfFalseStartsAreReadToTheirEnd) {
  for (const std::string_view start :
       {"WARC/1.0\n", "x: WARC/1.0\n", "WARC/", "\x1f\x8b\x08\x08", "\x28\xb5\x2f\xfd",
        "WARC/1.0\nWARC-Type: a\nContent-Length: 60000000\n\n"}) {
    std::string file;
    while (file.size() < 2'000'000) file += start;
    for (const WarcRecord& record : read(file)) ASSERT_NE(record.damage, "");
  }
}

// The figures are those of warcio.
TEST_F(Warc, ReadsRealCrawls) {
  const Path folder = shared_path("web/warc");
  SKIP_WITHOUT(folder);
  const auto summary = [&](const char* name) {
    const auto records = all_records(folder / name);
    size_t body_bytes = 0;
    for (const WarcRecord& record : records) {
      EXPECT_EQ(record.damage, "");
      if (record.type != "response") continue;
      EXPECT_TRUE(record.url.starts_with("http"));
      body_bytes += parse_http_response(record.block, record.truncated).body.size();
    }
    return fmt::format("{} records, {} bytes", records.size(), body_bytes);
  };
  EXPECT_EQ(summary("sample-0001.warc.gz"), "34 records, 988604 bytes");
  EXPECT_EQ(summary("warcfile.warc.gz"), "50 records, 513225 bytes");
  EXPECT_EQ(summary("whirlwind.warc.gz"), "4 records, 72848 bytes");
  EXPECT_EQ(summary("whirlwind.warc.wat.gz"), "2 records, 0 bytes");
  EXPECT_EQ(summary("whirlwind.warc.wet.gz"), "2 records, 0 bytes");
}

}  // namespace
}  // namespace triax::testing
