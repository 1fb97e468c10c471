#include "corpus/tokens/dataset.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <thread>

#include "base/machine.h"
#include "base/random.h"
#include "corpus/tokens/permutation.h"
#include "corpus/tokens/token_file.h"
#include "raw_tokens.h"

namespace triax::testing {
namespace {

using namespace corpus;

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;

DataSpec spec_of(std::vector<SourceSpec> sources, double fraction = 0,
                 SplitRule::Kind kind = SplitRule::Kind::spread) {
  return {.sources = std::move(sources),
          .split = {kind, fraction},
          .sequence_length = 8,
          .seed = 1234,
          .vocab_size = 1'000'000,
          .tokenizer_hash = "abc"};
}

RawIndex equal_documents(int64_t count, int64_t length) {
  return {std::vector<int64_t>(count, length)};
}

std::string refusal_of(const DataSpec& spec) {
  return refusal([&] { Dataset(spec).notes(); });
}

std::vector<int32_t> read_run(const Dataset& dataset, int source, Range indexes) {
  std::vector<int32_t> tokens;
  Sample sample;
  for (int64_t index = indexes.begin; index < indexes.end; ++index) {
    dataset.read(source, index, sample);
    tokens.insert(tokens.end(), sample.tokens.begin(), sample.tokens.end());
  }
  return tokens;
}

// For files from write_counting whose documents all have `length` tokens.
void expect_document_starts(const Sample& sample, int length) {
  std::vector<int32_t> starts{0};
  for (int32_t offset = 1; offset + 1 < std::ssize(sample.tokens); ++offset) {
    if (sample.tokens[offset] % length == 0) starts.push_back(offset);
  }
  EXPECT_EQ(sample.document_starts, starts);
}

TEST(Dataset, SplitsASourceOfSeveralFilesIntoTrainingAndValidation) {
  const TemporaryFolder folder;
  write_counting(folder, "web-0", equal_documents(100, 5));
  write_counting(folder, "web-1", equal_documents(0, 5));
  write_counting(folder, "web-2", {std::vector<int64_t>(90, 5), 8, 2}, 500);
  write_counting(folder, "web-3", equal_documents(10, 5), 950);
  const Dataset dataset(spec_of({{"web", {folder / "web-*"}}}, 0.102, SplitRule::Kind::end));
  EXPECT_THAT(dataset.notes(), ElementsAre(HasSubstr("web-0 and 3 more have no .json")));
  ASSERT_EQ(dataset.sources().at(0).tokens, 900);
  ASSERT_EQ(dataset.sources()[0].samples, 112);
  ASSERT_EQ(dataset.validation_sets().at(0).tokens, 100);
  ASSERT_EQ(dataset.validation_sets()[0].samples, 12);

  Sample sample;
  std::set<int32_t> trained;
  for (int64_t index = 0; index < 3 * 112; ++index) {
    dataset.read(0, index, sample);
    expect_document_starts(sample, 5);
    trained.insert(sample.tokens.begin(), sample.tokens.end());
    if (index == 111) {
      EXPECT_EQ(trained.size(), 112 * 8 + 1);
    }
  }
  EXPECT_EQ(trained.size(), 900);  // the remainder differs from epoch to epoch
  EXPECT_EQ(*trained.rbegin(), 899);

  std::vector<int64_t> validated;
  for (int64_t index = 0; index < 12; ++index) {
    dataset.read_validation(0, index, sample);
    expect_document_starts(sample, 5);
    validated.insert(validated.end(), sample.tokens.begin() + 1, sample.tokens.end());
  }
  std::ranges::sort(validated);
  EXPECT_EQ(validated, counting(96, 901));
}

TEST(Dataset, NoSourceTrainsOnWhatAnotherHoldsOut) {
  const TemporaryFolder folder;
  const Path web = write_counting(folder, "web", equal_documents(300, 5));
  const Path wiki = write_counting(folder, "wiki", equal_documents(200, 5), 1500);
  const Dataset dataset(spec_of({{"all", {web, wiki}}, {"wiki", {wiki}}}, 0.1));
  std::set<int32_t> seen;
  Sample sample;
  for (const int set : {0, 1}) {
    for (int64_t index = 0; index < dataset.validation_sets().at(set).samples; ++index) {
      dataset.read_validation(set, index, sample);
      expect_document_starts(sample, 5);
      seen.insert(sample.tokens.begin(), sample.tokens.end());
    }
  }
  ASSERT_GT(seen.size(), 250);
  std::set<int32_t> trained;
  for (const int source : {0, 1}) {
    const auto tokens = read_run(dataset, source, {0, 4 * dataset.sources()[source].samples});
    trained.insert(tokens.begin(), tokens.end());
  }
  for (const int32_t token : trained) ASSERT_TRUE(seen.insert(token).second) << token;
  EXPECT_GT(seen.size(), 2480);
}

TEST(Dataset, OrdersBySeedAndNameAlone) {
  const TemporaryFolder folder;
  const Path whole = write_counting(folder, "whole", equal_documents(3000, 5));
  write_counting(folder, "parts/0", equal_documents(1000, 5));
  write_counting(folder, "parts/1", equal_documents(2000, 5), 5000);
  DataSpec spec = spec_of({{"web", {whole}}}, 0.1);
  const Dataset first(spec);
  const auto expected = read_run(first, 0, {0, 50});

  const Dataset second(spec_of({{"other", {whole}, 5}, {"web", {folder / "parts"}, 1}}, 0.1));
  std::vector<int32_t> from_thread;
  std::thread reader([&] { from_thread = read_run(second, 1, {0, 50}); });
  EXPECT_NE(read_run(second, 0, {0, 50}), expected);
  reader.join();
  EXPECT_EQ(from_thread, expected);

  ++spec.seed;
  const Dataset third(spec);
  EXPECT_NE(read_run(third, 0, {0, 50}), expected);
  Sample one;
  Sample other;
  first.read_validation(0, 3, one);
  third.read_validation(0, 3, other);
  EXPECT_EQ(one.tokens, other.tokens);
}

// Stored runs resume on these values. If this fails, the change is wrong, not the values.
TEST(Dataset, KeepsItsOrderAndFingerprintForEver) {
  const TemporaryFolder folder;
  std::vector<int64_t> lengths(5000);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = static_cast<int64_t>(1 + i * i % 11);
  const Dataset dataset(
      spec_of({{"web", {write_counting(folder, "a", {lengths})}}}, 0.02, SplitRule::Kind::end));
  EXPECT_EQ(dataset.sources()[0].fingerprint, "6cd585ff1521cca3");
  EXPECT_EQ(dataset.sources()[0].tokens, 24'499);
  EXPECT_THAT(read_run(dataset, 0, {0, 1}),
              ElementsAre(1688, 1689, 1690, 1691, 1692, 1693, 1694, 1695, 1696));
  EXPECT_THAT(read_run(dataset, 0, {5'000'000'000, 5'000'000'001}),
              ElementsAre(9910, 9911, 9912, 9913, 9914, 9915, 9916, 9917, 10'083));
  Sample sample;
  dataset.read_validation(0, 1, sample);
  EXPECT_EQ(sample.tokens[0], 24'595);
  uint64_t digest = 0;
  for (const int32_t token : read_run(dataset, 0, {3000, 3200}))
    digest = random_bits(digest, token);
  EXPECT_EQ(digest, 11'281'819'770'386'556'348U);
}

TEST(Dataset, FindsFilesHoweverTheyAreNamed) {
  const TemporaryFolder folder;
  const Path home = folder / "tökens [v1]";
  write_counting(folder, "tökens [v1]/web.0", equal_documents(10, 5));
  write_counting(folder, "tökens [v1]/web.1", equal_documents(20, 5), 50);
  folder.write("tökens [v1]/web.txt", "notes");
  const std::vector<std::vector<Path>> namings = {
      {home / "web.0", home / "web.1"},
      {home / "web.0.bin", home / "web.1.idx"},
      {home},
      {home / ""},
      {home / "web*"},
      {home / "*.bin"},
      {home / "web.{1,0}"},
      {folder / "t*"},
      {home / "web.0", home / "." / "web.?"},
  };
  std::set<std::string> fingerprints;
  for (const auto& paths : namings) {
    const Dataset dataset(spec_of({{"web", paths}}));
    EXPECT_EQ(dataset.sources()[0].tokens, 150) << paths[0];
    fingerprints.insert(dataset.sources()[0].fingerprint);
  }
  rename(home, folder / "moved");
  const auto fingerprint = [&] {
    return Dataset(spec_of({{"web", {folder / "moved"}}})).sources()[0].fingerprint;
  };
  EXPECT_THAT(fingerprints, ElementsAre(fingerprint()));
  overwrite(folder / "moved/web.1.bin", 200, "\1");
  EXPECT_NE(fingerprint(), *fingerprints.begin());

  EXPECT_THAT(refusal_of(spec_of({{"web", {folder / "moved/web.txt"}}})),
              AllOf(HasSubstr("source \"web\": no token files"), HasSubstr("web.txt")));
  remove(folder / "moved/web.1.idx");
  EXPECT_THAT(refusal(fingerprint), HasSubstr("web.1.idx: cannot open"));
}

TEST(Dataset, NormalisesWeightsThatDefaultToSizes) {
  const TemporaryFolder folder;
  const Path large = write_counting(folder, "large", equal_documents(60, 5));
  const Path small = write_counting(folder, "small", equal_documents(20, 5));
  const Path tiny = write_counting(folder, "tiny", equal_documents(1, 5));
  const Dataset sized(spec_of({{"a", {large}}, {"b", {small}}, {"c", {tiny}, 0}}));
  EXPECT_EQ(sized.sources()[0].weight, 0.75);
  EXPECT_EQ(sized.sources()[2].weight, 0);
  EXPECT_EQ(sized.notes().size(), 1);
  EXPECT_TRUE(sized.validation_sets().empty());

  const Dataset given(spec_of({{"a", {large}, 1}, {"b", {small}, 7}}, 0.05));
  EXPECT_EQ(given.sources()[1].weight, 0.875);
  EXPECT_THAT(given.notes(), Contains(HasSubstr("source \"b\" is not validated: 5% of its 100")));
  EXPECT_EQ(given.sources()[1].tokens, 100);
  ASSERT_EQ(given.validation_sets().size(), 1);
  EXPECT_EQ(given.validation_sets()[0].weight, 1);

  EXPECT_THAT(Dataset(spec_of({{"a", {large}, 0.5}, {"b", {small}}})).notes(),
              Contains(HasSubstr("leaves \"a\" 0.5% of the samples")));
}

TEST(Dataset, ValidatesOnItsOwnSourcesInPlaceOfASplit) {
  const TemporaryFolder folder;
  const Path web = write_counting(folder, "web", equal_documents(60, 5));
  DataSpec spec = spec_of({{"web", {web}}}, 0.5);
  spec.validation_sources = {{"held", {write_counting(folder, "held", {{9}}, 7000)}},
                             {"web", {web}}};
  const Dataset dataset(spec);
  EXPECT_EQ(dataset.sources()[0].tokens, 300);
  EXPECT_THAT(dataset.notes(),
              Contains(HasSubstr("is in source \"web\" and in validation source \"web\"")));
  ASSERT_EQ(dataset.validation_sets().size(), 2);
  Sample sample;
  dataset.read_validation(0, 0, sample);
  EXPECT_THAT(sample.tokens, ::testing::ElementsAreArray(counting(9, 7000)));

  spec.sequence_length = 9;
  EXPECT_THAT(refusal_of(spec), HasSubstr("validation source \"held\" has 9 tokens"));
}

TEST(Dataset, RefusesASpecThatCannotWork) {
  const TemporaryFolder folder;
  const Path web = write_counting(folder, "web", equal_documents(60, 5));
  const Path tiny = write_counting(folder, "tiny", {{8}});
  const std::vector<std::pair<DataSpec, const char*>> cases = {
      {spec_of({}), "no sources"},
      {spec_of({{"", {web}}}), "has no name"},
      {spec_of({{"a", {web}}, {"a", {tiny}}}), "two sources are named \"a\""},
      {spec_of({{"a", {}}}), "source \"a\" has no paths"},
      {spec_of({{"a", {web}, -1}}), "has the weight -1"},
      {spec_of({{"a", {web}, NAN}}), "has the weight nan"},
      {spec_of({{"a", {web}, 1e308}, {"b", {web}, 1e308}}), "too large"},
      {spec_of({{"a", {web}, 0}}), "every source has the weight 0"},
      {spec_of({{"a", {web}}}, 1), "the validation fraction is 1"},
      {spec_of({{"a", {web}}}, 0.999), "has 0 tokens to train on"},
      {spec_of({{"a", {tiny}}}), "source \"a\" has 8 tokens to train on, and one sample takes 9"},
  };
  for (const auto& [spec, message] : cases) EXPECT_THAT(refusal_of(spec), HasSubstr(message));
}

TEST(Dataset, RefusesAnotherTokenizersTokensOnOpening) {
  const TemporaryFolder folder;
  TokenFileWriter writer(folder / "ours", {"abc", 100, 0});
  writer.append(std::vector<int32_t>(50, 1));
  writer.commit();
  DataSpec spec = spec_of({{"a", {folder / "ours"}}});
  EXPECT_TRUE(Dataset(spec).notes().empty());
  spec.tokenizer_hash = "def";
  EXPECT_THAT(refusal_of(spec), HasSubstr("ours.bin: was made with another tokenizer"));

  spec = spec_of({{"a", {write_counting(folder, "theirs", equal_documents(1000, 500))}}});
  overwrite(folder / "theirs.bin", 4 * 123'457, little_endian({1'000'000}, 4));
  EXPECT_THAT(refusal_of(spec), HasSubstr("theirs.bin: token 123,457 has the id 1000000"));
}

TEST(Dataset, ChecksWhatItReadsOfAFileTooLargeToScan) {
  const TemporaryFolder folder;
  const int64_t length = 1'000'000;
  DataSpec spec = spec_of({{"a", {write_sparse(folder, "a", equal_documents(1000, length))}}});
  spec.validation_sources = spec.sources;
  const Dataset dataset(spec);
  const int64_t count = dataset.validation_sets()[0].samples;
  const int64_t place = 8 * permute(derive_key(0, "validation"), count, 0) + 3;
  overwrite(folder / "a.bin", 4 * place, little_endian({-5}, 4));
  Sample sample;
  EXPECT_THAT(refusal([&] { dataset.read_validation(0, 0, sample); }), HasSubstr("the id -5"));
  overwrite(folder / "a.idx", 34 + 4 * (place / length), "\1");
  EXPECT_THAT(refusal([&] { dataset.read_validation(0, 0, sample); }),
              HasSubstr("disagrees with the offsets"));
  EXPECT_THAT(refusal_of(spec), HasSubstr("disagrees with the offsets"));
}

TEST(Dataset, DoesNotKeepWhatItHasReadResident) {
  const auto resident_file_bytes = [] {
    const std::string status = read_file("/proc/self/status");
    return std::stoll(status.substr(status.find("RssFile:") + 8)) << 10;
  };
  const TemporaryFolder folder;
  DataSpec spec = spec_of({{"a", {write_sparse(folder, "a", equal_documents(100, 500'000))}}});
  spec.sequence_length = 16'384;
  const int64_t before = resident_file_bytes();
  const Dataset dataset(spec);
  Sample sample;
  for (int64_t index = 0; index < dataset.sources()[0].samples; ++index) {
    dataset.read(0, index, sample);
  }
  EXPECT_LT(resident_file_bytes() - before, 100'000'000);  // half of the file
}

TEST(Dataset, OpensThePapersScaleInThousandsOfFilesInLittleMemory) {
  const TemporaryFolder folder;
  write_sparse(folder, "shard", equal_documents(150'000, 1130));
  for (int shard = 0; shard < 2000; ++shard) {
    for (const std::string ending : {".bin", ".idx"}) {
      create_hard_link(folder / ("shard" + ending),
                       folder / ("web-" + std::to_string(shard) + ending));
    }
  }
  DataSpec spec = spec_of({{"web", {folder / "web-*"}}}, 0.02);
  spec.sequence_length = 2048;
  const int64_t before = peak_resident_memory();
  const Dataset dataset(spec);
  EXPECT_EQ(dataset.sources()[0].tokens, 332'220'000'000);
  EXPECT_EQ(dataset.validation_sets()[0].tokens, 6'780'000'000);
  Sample sample;
  for (int64_t epoch = 0; epoch < 20; ++epoch) {
    dataset.read(0, epoch * dataset.sources()[0].samples, sample);
    ASSERT_EQ(sample.tokens, std::vector<int32_t>(2049, 0));
    ASSERT_GE(sample.document_starts.size(), 2);
  }
  EXPECT_LT(peak_resident_memory() - before, 300 << 20);  // the indexes alone have 6 GB
}

}  // namespace
}  // namespace triax::testing
