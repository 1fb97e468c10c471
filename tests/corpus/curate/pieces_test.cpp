// The data structures and algorithms of curation, each against a plain way to do the same.
#include <rapidcheck.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/json_string.h"
#include "base/random.h"
#include "corpus/curate/components.h"
#include "corpus/curate/input_reader.h"
#include "corpus/curate/min_hasher.h"
#include "corpus/curate/sorter.h"
#include "corpus/curate/task_index.h"
#include "corpus/curate/worker_pool.h"
#include "curation.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/transports/threads/threads.h"

namespace triax::testing {
namespace {

using namespace runtime;

using namespace corpus::curate;

TEST(Sorter, SortsInAnyMemory) {
  const TemporaryFolder folder;
  EXPECT_TRUE(rc::check([&](std::vector<int64_t> numbers) {
    Sorter<int64_t> sorter(folder.path(), *rc::gen::inRange(1, 400));
    for (const int64_t number : numbers) sorter.add(number);
    std::vector<int64_t> sorted;
    sorter.drain([&](int64_t number) { sorted.push_back(number); });
    std::ranges::sort(numbers);
    return sorted == numbers;
  }));
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST(Components, FindTheLeastItemAlsoWhenPagesSpill) {
  constexpr int64_t count = 5000;
  const TemporaryFolder folder;
  for (const int64_t memory : {1, 10'000, 1'000'000}) {
    Components components(count, folder.path(), memory);
    std::vector<int64_t> labels(count);
    std::iota(labels.begin(), labels.end(), 0);
    for (int64_t edge = 0; edge < 3000; ++edge) {
      const int64_t a = random_bits(1, edge) % count;
      const int64_t b = random_bits(2, edge) % count;
      components.join(a, b);
      const int64_t higher = std::max(labels[a], labels[b]);
      const int64_t lower = std::min(labels[a], labels[b]);
      std::ranges::replace(labels, higher, lower);
    }
    for (int64_t item = 0; item < count; ++item) ASSERT_EQ(components.first_of(item), labels[item]);
  }
}

std::vector<uint64_t> shingles(std::string_view text, int64_t ngram) {
  Words words;
  return shingle_set(text, ngram, words);
}

TEST(Shingles, IgnoreCasePunctuationAndWrapping) {
  EXPECT_EQ(shingles("Über die ΟΔΟΣ,\nsaid X_1.", 2), shingles("über — DIE οδος said “x_1”", 2));
  EXPECT_EQ(shingles("a b c a b c", 3).size(), 3);
  EXPECT_NE(shingles("ab c", 2), shingles("a bc", 2));
  EXPECT_NE(shingles("a b", 2), shingles("b a", 2));
  EXPECT_EQ(shingles("我们 go 回家吧", 1).size(), 6);
  EXPECT_EQ(shingles("हिन्दी भाषा", 1).size(), 2);
  EXPECT_NE(shingles("red", 5), shingles("blue", 5));
  EXPECT_NE(shingles("???", 5), shingles("!!!", 5));
}

TEST(Shingles, AreInNfcAndPassOverInvisibleCharacters) {
  EXPECT_EQ(shingles("Cafe\u0301 Vie\u0302\u0323t \u1112\u1161\u11ab か\u3099 \uf900 a=\u0338b", 2),
            shingles("café Việt 한 が \u8c48 a≠b", 2));
  EXPECT_EQ(shingles("\ufeffli\u00adght\u200bhouse\u2060 ke\u200d\u0301eper \u200e x\ufe0f", 2),
            shingles("lighthouse kéeper x", 2));
  EXPECT_EQ(shingles("می\u200cخواهم", 1), shingles("میخواهم", 1));
  EXPECT_EQ(shingles("=\u0338", 1), shingles("≠", 1));
  EXPECT_NE(shingles("cafe\u0301", 1), shingles("cafe", 1));
}

TEST(Words, AreFoundInScriptsWithoutSpaces) {
  const auto words_of = [](std::string_view text) {
    Words words;
    words.split(text);
    std::string joined;
    for (int64_t word = 0; word < words.size(); ++word) {
      const Range bytes = words.bytes(word, 1);
      joined.append(text.substr(bytes.begin, bytes.size())) += '|';
    }
    return joined;
  };
  EXPECT_EQ(words_of("ฉันกินข้าวที่บ้าน2ครั้ง"), "ฉัน|กิน|ข้าว|ที่|บ้าน|2|ครั้ง|");
  EXPECT_EQ(words_of("ฉัน\u200bกิน"), "ฉัน\u200b|กิน|");
  EXPECT_EQ(words_of("新しいコンピューターをGPUで"), "新|し|い|コンピューター|を|GPU|で|");
  for (const char* text : {"ຂ້ອຍມັກກິນເຂົ້າ", "ខ្ញុំចូលចិត្តញ៉ាំបាយ", "ကျွန်တော်ထမင်းစားသည်"}) {
    EXPECT_GE(std::ranges::count(words_of(text), '|'), 3) << text;
  }
}

TEST(MinHash, EqualsThePlainLoop) {
  EXPECT_TRUE(rc::check([](const std::vector<uint32_t>& values, uint64_t key) {
    std::vector<uint32_t> multipliers, addends, expected;
    for (int64_t i = 0; i < 2 * minhash_block; ++i) {
      multipliers.push_back(random_bits(key, 2 * i));
      addends.push_back(random_bits(key, 2 * i + 1));
      expected.push_back(UINT32_MAX);
      for (const uint32_t value : values) {
        expected[i] = std::min(expected[i], multipliers[i] * value + addends[i]);
      }
    }
    std::vector<uint32_t> minima(expected.size());
    find_minima(values, multipliers.data(), addends.data(), minima);
    return minima == expected;
  }));
}

// A band of r rows agrees with probability J^r only if the hash functions are as good as random.
TEST(MinHash, BandsAgreeAsOftenAsTheoryHas) {
  const DedupStage stage{.ngram = 1, .bands = 32, .rows = 9};
  MinHasher hasher(stage, 1);
  constexpr int pairs = 1000;
  int agreeing = 0;
  for (int pair = 0; pair < pairs; ++pair) {
    std::string a, b;  // 80 of 100 words are in both
    for (int word = 0; word < 100; ++word) {
      if (word < 90) a += fmt::format("p{}w{} ", pair, word);
      if (word >= 10) b += fmt::format("p{}w{} ", pair, word);
    }
    std::vector<uint64_t> keys;
    hasher.append_keys(a, keys);
    hasher.append_keys(b, keys);
    for (int band = 1; band <= stage.bands; ++band) agreeing += keys[band] == keys[33 + band];
  }
  EXPECT_NEAR(agreeing / (32.0 * pairs), std::pow(0.8, 9), 0.008);  // four standard errors
}

TEST(JsonMembers, AreKeptAsTheyWereWritten) {
  Document document;
  take_members(R"({ "n" : 12345678901234567890.10, "b\u006fdy": "a \"}\\", "id": 7,
                    "meta": { "id": [1, "x, y"] }, "text": NaN })",
               "body", document);
  EXPECT_EQ(document.id, "7");
  EXPECT_EQ(document.fields,
            R"(,"n":12345678901234567890.10,"meta":{"id":[1,"x, y"]},"original_text":NaN)");
}

TEST(JsonStrings, ParseBackToTheirText) {
  EXPECT_TRUE(rc::check([](std::string text) {
    for (char& letter : text) letter &= 0x7f;
    text.insert(text.size() / 2, "plain and long, with é");
    return Json::parse(json_string(text)) == text &&
           json_string_size(text) == json_string(text).size();
  }));
}

TEST(Cutting, WidensByCharactersAndThenToSentenceEnds) {
  const std::string text = "One. Twö ééé. Three LEAK four. ééé five! Six LEAK。七 seven.";
  const auto hit = [&](size_t place) { return NgramHit{0, Range(place, place + 4)}; };
  const auto pieces = [&](const std::vector<NgramHit>& hits, int64_t margin) {
    return pieces_between(text, plan_cuts(text, hits, margin), 0);
  };
  using ::testing::ElementsAre;
  const NgramHit first = hit(text.find("LEAK"));
  const NgramHit second = hit(text.rfind("LEAK"));
  EXPECT_THAT(pieces({first, second}, 0), ElementsAre("One. Twö ééé.", "ééé five!", "七 seven."));
  EXPECT_THAT(pieces({first}, 16), ElementsAre("One.", "Six LEAK。七 seven."));
  EXPECT_THAT(pieces({first}, 17), ElementsAre("七 seven."));
  EXPECT_THAT(pieces({first, second}, 8), ElementsAre("One."));
  EXPECT_EQ(plan_cuts(text, {first, second}, 8).size(), 1);
}

TEST(Cutting, StopsAtAWordOrAtTheMarginWhereNoSentenceEndIsNear) {
  for (const std::string word : {"word ", "字"}) {
    std::string side;
    for (int i = 0; i < 1000; ++i) side += word;
    const std::string text = fmt::format("{0}LEAK{0}", side);
    const Range leak(side.size(), side.size() + 4);
    const Range cut = plan_cuts(text, {{0, leak}}, 12).at(0).bytes;
    EXPECT_EQ(leak.begin - cut.begin, word == "字" ? 36 : 16);
    EXPECT_EQ(cut.end - leak.end, word == "字" ? 36 : 14);
  }
}

struct NumberBatch : StreamBatch {
  int64_t number = 0;
};

struct StreamRecord {
  std::vector<int64_t> delivered;
  int finished = 0;
};

// Each batch wants 120 bytes of memory.
class CountingStream : public BatchStreamOf<NumberBatch> {
 public:
  CountingStream(int64_t batches, int64_t failing, StreamRecord& record,
                 std::atomic<int>& in_flight)
      : batches_(batches), failing_(failing), record_(record), in_flight_(in_flight) {}

 private:
  bool read(NumberBatch& batch) override {
    batch.bytes = 10;
    batch.number = next_++;
    return batch.number < batches_;
  }
  void work(NumberBatch& batch) const override {
    EXPECT_LE(++in_flight_, 3);
    if (batch.number == failing_) throw InputError("batch {} is bad", batch.number);
    std::this_thread::sleep_for(std::chrono::microseconds(random_bits(1, batch.number) % 300));
  }
  void deliver(NumberBatch& batch) override {
    record_.delivered.push_back(batch.number);
    --in_flight_;
  }
  void finish() override { ++record_.finished; }

  int64_t batches_, failing_, next_ = 0;
  StreamRecord& record_;
  std::atomic<int>& in_flight_;
};

TEST(WorkerPool, DeliversEachLaneOnceAndInOrderWithinItsMemory) {
  const std::vector<int64_t> batches = {200, 0, 3, 40, 1, 40, 7};
  for (const int ranks : {1, 3, 9}) {
    std::vector<StreamRecord> records(batches.size());
    run_thread_ranks(ranks, *make_cpu_device(), 60, [&](Group& world) {
      std::atomic<int> in_flight = 0;
      WorkerPool(world, 5, 400).run("", batches, [&](size_t stream) {
        return std::make_unique<CountingStream>(batches[stream], -1, records[stream], in_flight);
      });
    });
    for (size_t stream = 0; stream < batches.size(); ++stream) {
      std::vector<int64_t> expected(batches[stream]);
      std::iota(expected.begin(), expected.end(), 0);
      EXPECT_EQ(records[stream].delivered, expected);
      EXPECT_EQ(records[stream].finished, 1);
    }
  }
}

TEST(WorkerPool, StopsAllRanksWithTheErrorOfOne) {
  std::vector<StreamRecord> records(2);
  run_thread_ranks(2, *make_cpu_device(), 60, [&](Group& world) {
    std::atomic<int> in_flight = 0;
    const auto open = [&](size_t stream) {
      return std::make_unique<CountingStream>(int64_t{1} << 40, stream == 1 ? 20 : -1,
                                              records[stream], in_flight);
    };
    EXPECT_EQ(refusal([&] { WorkerPool(world, 3, 400).run("", {1, 1}, open); }), "batch 20 is bad");
  });
  EXPECT_EQ(records[0].finished + records[1].finished, 0);
}

}  // namespace
}  // namespace triax::testing
