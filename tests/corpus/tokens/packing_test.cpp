// Token files of conversations, and the samples that they give.
#include <map>

#include "corpus/tokens/dataset.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

// Conversation i has 2 + i % 40 tokens, all of the id i + 1, and every third is learned.
void write_conversations(const Path& prefix, int count, const std::string& chat_template = "t") {
  TokenFileWriter writer(
      prefix, {.tokenizer_hash = "abc", .vocab_size = 1000, .chat = ChatFormat{chat_template, 7}});
  for (int i = 0; i < count; ++i) {
    std::vector<uint8_t> learned(2 + i % 40);
    for (size_t at = 1; at < learned.size(); at += 3) learned[at] = 1;
    writer.add_conversation(std::vector<int32_t>(learned.size(), i + 1), learned);
  }
  writer.commit();
}

DataSpec chat_spec(std::vector<Path> paths, double held_out = 0) {
  return {.sources = {{"chat", std::move(paths)}},
          .split = {.fraction = held_out},
          .sequence_length = 32,
          .vocab_size = 1000,
          .tokenizer_hash = "abc",
          .start_token = 999};
}

void count_conversations(const Sample& sample, std::map<int32_t, int>& counts) {
  ASSERT_EQ(sample.targets.size(), 32);
  for (size_t i = 0; i < sample.document_starts.size(); ++i) {
    const int32_t begin = sample.document_starts[i];
    const int32_t end = i + 1 < sample.document_starts.size() ? sample.document_starts[i + 1] : 32;
    const int32_t id = sample.targets[begin];
    if (id < 0) continue;  // padding
    ++counts[id];
    EXPECT_EQ(end - begin, 1 + (id - 1) % 40);
    for (int32_t at = begin; at < end; ++at) {
      EXPECT_EQ(sample.tokens[at], id);
      EXPECT_EQ(sample.targets[at], (at - begin) % 3 == 0 ? id : -1);
    }
  }
}

TEST(Packing, EachConversationThatFitsComesWholeAndOnceInAnEpochOrInValidation) {
  const TemporaryFolder folder;
  write_conversations(folder / "a", 800);
  const Dataset dataset(chat_spec({folder / "a"}, 0.1));
  EXPECT_EQ(*dataset.chat_format(), (ChatFormat{"t", 7}));
  const SourceInfo& source = dataset.sources()[0];
  for (const int64_t epoch : {0, 5}) {
    std::map<int32_t, int> counts;
    Sample sample;
    for (int64_t i = 0; i < source.samples; ++i) {
      dataset.read(0, epoch * source.samples + i, sample);
      count_conversations(sample, counts);
    }
    EXPECT_GT(source.tokens - std::ssize(counts), 0.97 * 32 * source.samples);
    for (int64_t i = 0; i < dataset.validation_sets().at(0).samples; ++i) {
      dataset.read_validation(0, i, sample);
      count_conversations(sample, counts);
    }
    EXPECT_EQ(counts.size(), 640);
    for (const auto& [id, count] : counts) EXPECT_EQ(count, 1) << id;
  }
  EXPECT_THAT(Dataset(chat_spec({folder / "a"})).notes(),
              ::testing::ElementsAre(HasSubstr("leaves out 160 of its 800 conversations as longer "
                                               "than sequence_length = 32; the longest needs 40")));
}

TEST(Packing, MixedOrDamagedFilesAreRefused) {
  const TemporaryFolder folder;
  write_conversations(folder / "a", 50);
  write_conversations(folder / "b", 50, "other");
  TokenFileWriter text(folder / "text", {"abc", 1000, 0});
  text.append(std::vector<int32_t>(99, 1));
  text.commit();
  const auto cause = [&](const std::vector<Path>& paths) {
    return refusal([&] { Dataset dataset(chat_spec(paths)); });
  };
  EXPECT_THAT(cause({folder / "a", folder / "b"}), HasSubstr("different chat templates"));
  EXPECT_THAT(cause({folder / "a", folder / "text"}), HasSubstr("only one holds conversations"));
  std::string mask = read_file(folder / "a.mask");
  mask[0] = 1;
  folder.write("a.mask", mask);
  EXPECT_THAT(cause({folder / "a"}), HasSubstr("a.mask"));
  folder.write("a.mask", mask + "x");
  EXPECT_THAT(cause({folder / "a"}), HasSubstr("bytes for"));
  remove(folder / "a.mask");
  EXPECT_THAT(cause({folder / "a"}), HasSubstr("a.mask"));
}

}  // namespace
}  // namespace triax::testing
