// Records as values, whatever their format, and the map that takes them through threads.
#include <thread>

#include "base/parallel_map.h"
#include "corpus/records/formats.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

TEST(Records, HaveTheSameFieldsAndSizeInJsonAndInATable) {
  const TemporaryFolder folder;
  const std::string json = R"({"id":"7","text":"a \"b\"\n\u0001"})";
  for (const Path& file : {folder.write("a.jsonl", "\n" + json),
                           folder.write("a.csv", "id,text\n7,\"a \"\"b\"\"\n\x01\"\n")}) {
    EXPECT_EQ(open_records(file, {})->next()->size(), json.size());
    const std::vector<Record> records = read_records(*open_records(file, {}), file);
    ASSERT_EQ(records.size(), 1);
    EXPECT_EQ(records[0].where.text(), file.string() + ":2");
    EXPECT_EQ(records[0].fields.text_at("id"), "7");
    EXPECT_EQ(records[0].fields.text_at("text"), "a \"b\"\n\x01");
  }
}

TEST(Records, AnObjectIsReadAsPandasOrJsonPrintsIt) {
  for (const char* cell : {R"({"text": ["a", "it's"], "n": "2"})",
                           R"({'text': array(['a', "it's"], dtype=object), 'n': '2'})"}) {
    const Value object = parse_printed_object(cell);
    EXPECT_EQ(object.list_at("text").at(1).text, "it's");
    EXPECT_EQ(object.text_at("n"), "2");
  }
  EXPECT_THROW(parse_printed_object("{'text': "), InputError);
}

TEST(Records, AFormatIsKnownByItsWholeEnding) {
  EXPECT_EQ(format_by_name("a.TSV.gz"), &table_format);
  for (const char* name : {"a.js", "a.sv", "a.", "json"}) EXPECT_EQ(format_by_name(name), nullptr);
}

struct NumberedBatch : StreamBatch {
  int number = 0;
};

// Work on batch 3 fails late, on batch 4 at once, and reading batch 5 fails too.
class FailingStream : public BatchStreamOf<NumberedBatch> {
 public:
  explicit FailingStream(std::vector<int>& delivered) : delivered_(delivered) {}

 private:
  bool read(NumberedBatch& batch) override {
    batch.number = next_++;
    if (batch.number == 5) throw InputError("cannot read");
    return true;
  }
  void work(NumberedBatch& batch) const override {
    if (batch.number == 3) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (batch.number >= 3) throw InputError("batch {}", batch.number);
  }
  void deliver(NumberedBatch& batch) override { delivered_.push_back(batch.number); }
  void finish() override { ADD_FAILURE(); }

  std::vector<int>& delivered_;
  int next_ = 0;
};

TEST(ParallelMap, ThrowsTheEarliestFailureAfterDeliveringWhatCameBefore) {
  std::vector<int> delivered;
  const auto open = [&](size_t) { return std::make_unique<FailingStream>(delivered); };
  EXPECT_EQ(refusal([&] { ParallelMap({0}, open, 4).wait(); }), "batch 3");
  EXPECT_EQ(delivered, (std::vector{0, 1, 2}));
}

}  // namespace
}  // namespace triax::testing
